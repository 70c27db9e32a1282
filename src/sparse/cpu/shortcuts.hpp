// Rows that need no window: one whose pattern repeats that of the row before, and one with a few
// scattered products.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <numeric>

#include "sparse/tile.hpp"

namespace anysize::sparse::cpu {

/// Whether the `length` columns at `row` are the `length` before them, plus `shift`.
inline bool follows(const int* row, int length, int shift) {
    int differences = 0;
    for (int i = 0; i < length; ++i) {
        differences |= (row[i] - row[i - length]) ^ shift;
    }
    return differences == 0;
}

/// 0 if this row of C has the columns of the one before, as within the blocks of a system of
/// equations; 1 if it has each of them plus 1, as along a line of a grid; else -1.
inline int shift_from_row_before(const TileProduct& tile, int row) {
    const int begin = tile.a.offsets[row];
    const int length = tile.a.offsets[row + 1] - begin;
    if (length == 0 || begin - tile.a.offsets[row - 1] != length) {
        return -1;
    }
    const int* columns = tile.a.columns + begin;
    const int shift = columns[0] - columns[-length];
    if (shift < 0 || shift > 1 || !follows(columns, length, shift)) {
        return -1;
    }
    for (int i = 0; i < length && shift == 1; ++i) {
        const int first = tile.b.offsets[columns[i]];
        const int count = tile.b.offsets[columns[i] + 1] - first;
        if (first - tile.b.offsets[columns[i] - 1] != count ||
            !follows(tile.b.columns + first, count, 1)) {
            return -1;
        }
    }
    return shift;
}

/// Asks the cache for the rows of B that a later, short row of A will use. GCC takes a function
/// that only prefetches to have no effect, and drops the call unless it is inlined first.
template <class V>
[[gnu::always_inline]] inline void fetch_ahead(const TileProduct& tile, int row, bool with_values) {
    constexpr int ahead = 4;
    constexpr int most_entries = 8;
    if (row + ahead >= tile.rows) {
        return;
    }
    const int begin = tile.a.offsets[row + ahead];
    const int end = tile.a.offsets[row + ahead + 1];
    for (int i = begin; end - begin <= most_entries && i < end; ++i) {
        const int first = tile.b.offsets[tile.a.columns[i]];
        __builtin_prefetch(tile.b.columns + first);
        if (with_values) {
            __builtin_prefetch(static_cast<const V*>(tile.b.values) + first);
        }
    }
}

/// Lists the entries of A and B in each of a row's products, and calls `visit(number, column)`.
template <class Visit>
[[gnu::always_inline]] inline int list_products(const TileProduct& tile, int a_begin, int a_end,
                                                int* a_entries, int* b_entries,
                                                const Visit& visit) {
    int count = 0;
    for (int i = a_begin; i < a_end; ++i) {
        const int end = tile.b.offsets[tile.a.columns[i] + 1];
        for (int j = tile.b.offsets[tile.a.columns[i]]; j < end; ++j, ++count) {
            visit(count, tile.b.columns[j]);
            a_entries[count] = i;
            b_entries[count] = j;
        }
    }
    return count;
}

/// For each number in the list, how many are less. Comparing each with all needs no branch. Both
/// arrays are padded to a multiple of so many `vectors` of four.
template <int vectors>
[[gnu::always_inline]] inline void find_ranks(const int* list, int count, int* ranks) {
    using Four [[gnu::vector_size(4 * sizeof(int))]] = int;
    for (int first = 0; first < count; first += 4 * vectors) {
        Four own[vectors];
        Four below[vectors] = {};
        std::memcpy(own, list + first, sizeof own);
        for (int j = 0; j < count; ++j) {
            for (int v = 0; v < vectors; ++v) {
                below[v] -= list[j] < own[v];
            }
        }
        std::memcpy(ranks + first, below, sizeof below);
    }
}

inline constexpr int most_ranked_products = 16;

/// For so few products, each finds its place by its rank. Returns the row's entries.
template <bool with_values, class V, class Column>
int rank_and_add(const TileProduct& tile, int a_begin, int a_end, Column* columns, V* values) {
    int listed[most_ranked_products] = {};
    int a_entries[most_ranked_products];
    int b_entries[most_ranked_products];
    const int count = list_products(tile, a_begin, a_end, a_entries, b_entries,
                                    [&](int i, int column) { listed[i] = column; });
    int ranks[most_ranked_products];
    find_ranks<1>(listed, count, ranks);
    V sums[most_ranked_products];
    int sorted[most_ranked_products];
    unsigned seen = 0;  // Equal columns have one rank, and the ranks after it stay unused.
    for (int i = 0; i < count; ++i) {
        const int rank = ranks[i];
        if constexpr (with_values) {
            sums[rank] = add_product(
                tile.semiring, (seen >> rank & 1U) != 0 ? sums[rank] : empty_sum<V>(tile.semiring),
                static_cast<const V*>(tile.a.values)[a_entries[i]],
                static_cast<const V*>(tile.b.values)[b_entries[i]]);
            sorted[rank] = listed[i];
        }
        seen |= 1U << rank;
    }
    int entries = 0;
    for (; seen != 0; seen &= seen - 1, ++entries) {
        if constexpr (with_values) {
            columns[entries] = sorted[std::countr_zero(seen)];
            values[entries] = sums[std::countr_zero(seen)];
        }
    }
    return entries;
}

inline constexpr int most_listed_products = 1024;

/// Lists a row's products, deals them into buckets by column, and finishes the order by insertion.
/// Returns the row's entries, or -1, with nothing written, if a bucket is too full for that.
template <class V, class Column>
int sort_and_add(const TileProduct& tile, int a_begin, int a_end, int low, int high, int products,
                 Column* columns, V* values) {
    constexpr int fullest_bucket = 24;
    constexpr unsigned index_bits = std::bit_width(unsigned{most_listed_products} - 1);
    // A key is a column above the product's number, so that equal columns keep their order.
    std::uint64_t listed[most_listed_products + 1];
    std::uint64_t dealt[most_listed_products + 1];
    int a_entries[most_listed_products];
    int b_entries[most_listed_products];
    std::uint64_t* keys = listed + 1;
    list_products(tile, a_begin, a_end, a_entries, b_entries, [&](int i, int column) {
        keys[i] =
            (static_cast<std::uint64_t>(column - low) << index_bits) | static_cast<unsigned>(i);
    });
    if (products > fullest_bucket) {
        const auto span = static_cast<unsigned>(high - low);
        const unsigned shift =
            index_bits + std::max<int>(std::bit_width(span) - std::bit_width(2U * products), 0);
        const int buckets = static_cast<int>((std::uint64_t{span} << index_bits) >> shift) + 1;
        std::uint16_t starts[4 * most_listed_products];
        std::fill_n(starts, buckets, 0);
        int fullest = 0;
        for (int i = 0; i < products; ++i) {
            fullest = std::max<int>(fullest, ++starts[keys[i] >> shift]);
        }
        if (fullest > fullest_bucket) {
            return -1;
        }
        std::exclusive_scan(starts, starts + buckets, starts, std::uint16_t{0});
        for (int i = 0; i < products; ++i) {
            dealt[1 + starts[keys[i] >> shift]++] = keys[i];
        }
        keys = dealt + 1;
    }
    keys[-1] = 0;
    for (int i = 1; i < products; ++i) {
        const std::uint64_t key = keys[i];
        int place = i;
        for (; keys[place - 1] > key; --place) {
            keys[place] = keys[place - 1];
        }
        keys[place] = key;
    }
    int entries = 0;
    V sum{};
    for (int i = 0, last = -1; i < products; ++i) {
        const auto column = static_cast<int>(keys[i] >> index_bits);
        const auto index = static_cast<int>(keys[i] % most_listed_products);
        entries += column != last ? 1 : 0;
        sum = add_product(tile.semiring, column != last ? empty_sum<V>(tile.semiring) : sum,
                          static_cast<const V*>(tile.a.values)[a_entries[index]],
                          static_cast<const V*>(tile.b.values)[b_entries[index]]);
        columns[entries - 1] = low + column;
        values[entries - 1] = sum;
        last = column;
    }
    return entries;
}

}  // namespace anysize::sparse::cpu
