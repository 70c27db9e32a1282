// One thread's way of adding up a row of C (Gustavson, ACM TOMS 4(3), 1978).
//
// Products are summed in a dense window that starts at the row's first column. A row wider than
// the window is hashed into it if it has few products, and otherwise done a window at a time.
// Sorted output comes from a scan, a counting of ranks or a two-level bitmap, by the row's density.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>

#include "sparse/cpu/shortcuts.hpp"

namespace anysize::sparse::cpu {

/// Where each array of an accumulator lies in its thread's share of the buffer.
struct AccumulatorLayout {
    static constexpr Size word_bits = 64;
    static constexpr Size list_padding = 8;

    Size stamps;
    Size list;
    Size bits;
    Size summary;
    Size bytes;

    explicit AccumulatorLayout(const Workspace& workspace)
        : stamps(after(0, workspace.window * size_of(workspace.value_type))),
          list(after(stamps, workspace.window * 4)),
          bits(after(list, (workspace.window + list_padding) * 4)),
          summary(after(bits, ceil_div(workspace.window, word_bits) * 8)),
          bytes(after(summary, ceil_div(workspace.window, word_bits * word_bits) * 8)) {}

private:
    static Size after(Size start, Size length) { return round_up(start + length, 64); }
};

template <class V>
class alignas(64) Accumulator {
public:
    Accumulator(char* memory, const Workspace& workspace, Monitor& monitor)
        : window_(static_cast<int>(workspace.window)),
          whole_width_(workspace.cols <= workspace.window ? static_cast<int>(workspace.cols) : 0),
          semiring_(workspace.semiring),
          monitor_(&monitor) {
        const AccumulatorLayout layout(workspace);
        sums_ = reinterpret_cast<V*>(memory);
        stamps_ = reinterpret_cast<unsigned*>(memory + layout.stamps);
        list_ = reinterpret_cast<int*>(memory + layout.list);
        bits_ = reinterpret_cast<Word*>(memory + layout.bits);
        summary_ = reinterpret_cast<Word*>(memory + layout.summary);
    }

    Size count(const TileProduct& tile, int row) {
        return compute<false>(tile, row, static_cast<int*>(nullptr), nullptr);
    }

    template <class Column>
    void fill(const TileProduct& tile, int row, Column* columns, V* values) {
        compute<true>(tile, row, columns, values);
    }

    /// The values of a row whose `entries` columns are known, with no marking and no sorting.
    template <class Column>
    void refill(const TileProduct& tile, int row, Column* columns, V* values, int entries) {
        if (entries == 0 || columns[entries - 1] - columns[0] >= window_) {
            fill(tile, row, columns, values);
            return;
        }
        const auto low = static_cast<int>(columns[0]);
        new_stamp(static_cast<int>(columns[entries - 1]) - low + 1);
        Part part{.tile = &tile,
                  .a_begin = tile.a.offsets[row],
                  .a_end = tile.a.offsets[row + 1],
                  .products = entries};
        for_each_product<true>(part, [sums = sums_, low](int column, const auto& add_to) {
            add_to(sums[column - low]);
        });
        for (int i = 0; i < entries; ++i) {
            values[i] = std::exchange(sums_[columns[i] - low], empty_sum<V>(semiring_));
        }
    }

    /// Whether rows like this one are quicker by the two functions below, which index the window by
    /// the column itself. They save the search for a row's ends, which matters if B's rows are
    /// short.
    [[nodiscard]] bool suits_whole_width(const TileProduct& tile, int row) const {
        const Part part = part_of<false>(tile, row);
        return whole_width_ > 0 && part.high - part.low <= cached_span &&
               part.products <= std::min<Size>(longest_short_row * (part.a_end - part.a_begin),
                                               most_direct_products);
    }

    void count_rows(const TileProduct& tile, int begin, int end, Size* sizes) {
        unsigned* const stamps = stamps_;
        for (int row = begin; row < end; ++row) {
            const unsigned stamp = new_stamp(whole_width_);
            int entries = 0;
            Part part = unsurveyed(tile, row);
            for_each_product<false>(part, [=, &entries](int column, const auto& /*add_to*/) {
                entries += static_cast<int>(std::exchange(stamps[column], stamp) != stamp);
            });
            sizes[row] = entries;
        }
    }

    template <class Column>
    void fill_rows(const TileProduct& tile, int begin, int end, Column* columns, V* values) {
        unsigned* const stamps = stamps_;
        V* const sums = sums_;
        int* const list = list_;
        for (int row = begin; row < end; ++row) {
            const unsigned stamp = new_stamp(whole_width_);
            int entries = 0;
            Part part = unsurveyed(tile, row);
            for_each_product<true>(part, [=, &entries](int column, const auto& add_to) {
                add_to(sums[column]);
                if (stamps[column] != stamp) {
                    stamps[column] = stamp;
                    list[entries++] = column;
                }
            });
            in_order(entries, [=, empty = empty_sum<V>(semiring_)](int rank, int column) {
                columns[rank] = column;
                values[rank] = std::exchange(sums[column], empty);
            });
            columns += entries;
            values += entries;
        }
    }

private:
    using Word = std::uint64_t;
    static constexpr int word_bits = AccumulatorLayout::word_bits;
    static constexpr int no_column = std::numeric_limits<int>::max();
    /// Up to here, counting each column's rank is quicker than sorting through the bitmap.
    static constexpr int most_ranked = 24;
    /// With more columns than this for each product, a window mostly misses the cache.
    static constexpr Size least_spread = 64;
    /// And so does one this wide, however few the products are.
    static constexpr Size cached_span = 1 << 15;
    static constexpr Size longest_short_row = 12;
    static constexpr Size most_direct_products = 4096;
    static constexpr Size products_per_poll = 1 << 22;

    /// The part of a row within columns [low, high].
    struct Part {
        const TileProduct* tile;
        int a_begin;
        int a_end;
        int low = no_column;
        int high = -1;
        Size products = 0;  ///< Of the whole row.
        bool clipped = false;
        int next = no_column;  ///< The first column after `high`, once the part has been visited.
    };

    static Part unsurveyed(const TileProduct& tile, int row) {
        Part part{&tile, tile.a.offsets[row], tile.a.offsets[row + 1]};
        part.products = longest_short_row * (part.a_end - part.a_begin);  // A guess, for polling.
        return part;
    }

    template <bool with_values>
    static Part part_of(const TileProduct& tile, int row) {
        Part part{&tile, tile.a.offsets[row], tile.a.offsets[row + 1]};
        for (int i = part.a_begin; i < part.a_end; ++i) {
            const int begin = tile.b.offsets[tile.a.columns[i]];
            const int end = tile.b.offsets[tile.a.columns[i] + 1];
            if (begin < end) {
                if constexpr (with_values) {
                    __builtin_prefetch(static_cast<const V*>(tile.b.values) + begin);
                    __builtin_prefetch(static_cast<const V*>(tile.b.values) + end - 1);
                }
                part.products += end - begin;
                part.low = std::min(part.low, tile.b.columns[begin]);
                part.high = std::max(part.high, tile.b.columns[end - 1]);
            }
        }
        return part;
    }

    template <bool with_values, class Column>
    int compute(const TileProduct& tile, int row, Column* columns, V* values) {
        if (is_scattered_) {
            fetch_ahead<V>(tile, row, with_values);
        }
        Part part = part_of<with_values>(tile, row);
        if (part.products == 0) {
            return 0;
        }
        is_scattered_ = part.high - part.low > cached_span;
        if (is_scattered_ && part.products <= most_ranked_products) {
            return rank_and_add<with_values, V>(tile, part.a_begin, part.a_end, columns, values);
        }
        if constexpr (with_values) {
            const Size least_span =
                part.products > most_ranked ? least_spread * part.products : cached_span;
            if (part.products <= most_listed_products && part.high - part.low > least_span) {
                if (const int entries =
                        sort_and_add(tile, part.a_begin, part.a_end, part.low, part.high,
                                     static_cast<int>(part.products), columns, values);
                    entries >= 0) {
                    return entries;
                }
            }
        }
        if (part.high - part.low < window_) {
            return in_window<with_values>(part, columns, values);
        }
        if (4 * part.products <= window_) {
            return hashed<with_values>(part, columns, values);
        }
        int entries = 0;
        const int last = part.high;
        for (part.clipped = true; part.low != no_column;
             part.low = std::exchange(part.next, no_column)) {
            part.high = part.low + std::min(last - part.low, window_ - 1);
            const int skip = with_values ? entries : 0;
            entries += in_window<with_values>(part, columns + skip, values + skip);
        }
        return entries;
    }

    /// Calls `visit(column, add_to)` for each product of the part. `add_to(sum)` adds it.
    template <bool with_values, class Visit>
    [[gnu::always_inline]] void for_each_product(Part& part, const Visit& visit) {
        const TileOperand a = part.tile->a;
        const TileOperand b = part.tile->b;
        [[maybe_unused]] const Semiring semiring = semiring_;
        for (int i = part.a_begin; i < part.a_end; ++i) {
            const int* begin = b.columns + b.offsets[a.columns[i]];
            const int* end = b.columns + b.offsets[a.columns[i] + 1];
            if (part.clipped) {
                const int* row_end = end;
                begin = std::lower_bound(begin, end, part.low);
                end = std::upper_bound(begin, end, part.high);
                part.next = end < row_end ? std::min(part.next, *end) : part.next;
            }
            if constexpr (with_values) {
                const V scale = static_cast<const V*>(a.values)[i];
                const V* value = static_cast<const V*>(b.values) + (begin - b.columns);
                for (const int* column = begin; column < end; ++column, ++value) {
                    visit(*column,
                          [=](V& sum) { sum = add_product(semiring, sum, scale, *value); });
                }
            } else {
                for (const int* column = begin; column < end; ++column) {
                    visit(*column, [](V& /*sum*/) {});
                }
            }
        }
        unpolled_ += part.products;
        if (unpolled_ > products_per_poll) {
            unpolled_ = 0;
            monitor_->poll();
        }
    }

    /// Gives a stamp that none of the first `places` has. Places are cleared at first use, so that
    /// a banded product touches only the start of a wide window.
    unsigned new_stamp(int places) {
        if (++stamp_ == 0) {
            ready_ = 0;
            ++stamp_;
        }
        if (places > ready_) {
            std::fill(sums_ + ready_, sums_ + places, empty_sum<V>(semiring_));
            std::fill(stamps_ + ready_, stamps_ + places, 0);
            std::fill(bits_ + (ready_ / word_bits), bits_ + ceil_div(places, word_bits), 0);
            std::fill_n(summary_, ceil_div(places, Size{word_bits} * word_bits), 0);
            ready_ = places;
        }
        return stamp_;
    }

    template <bool with_values, class Column>
    int in_window(Part& part, Column* columns, V* values) {
        const int low = part.low;
        const int span = part.high - low + 1;
        const unsigned stamp = new_stamp(span);
        unsigned* const stamps = stamps_;
        V* const sums = sums_;
        int* const list = list_;
        int entries = 0;
        const auto emit = [&](int index, int place) {
            columns[index] = low + place;
            values[index] = std::exchange(sums[place], empty_sum<V>(semiring_));
        };

        if (2 * part.products >= span) {
            for_each_product<with_values>(part, [=](int column, const auto& add_to) {
                stamps[column - low] = stamp;
                if constexpr (with_values) {
                    add_to(sums[column - low]);
                }
            });
            if constexpr (!with_values) {
                return static_cast<int>(std::count(stamps, stamps + span, stamp));
            }
            for (int place = 0; place < span; ++place) {
                list[entries] = place;
                entries += static_cast<int>(stamps[place] == stamp);
            }
            for (int i = 0; i < entries; ++i) {
                emit(i, list[i]);
            }
            return entries;
        }

        for_each_product<with_values>(part, [=, &entries](int column, const auto& add_to) {
            const int place = column - low;
            if constexpr (with_values) {
                list[entries] = place;
                add_to(sums[place]);
            }
            entries += static_cast<int>(std::exchange(stamps[place], stamp) != stamp);
        });
        if constexpr (with_values) {
            in_order(entries, emit);
        }
        return entries;
    }

    /// Calls `emit(rank, place)` for each of the first `entries` places in the list.
    template <class Emit>
    void in_order(int entries, const Emit& emit) {
        int* const list = list_;
        if (entries <= most_ranked) {
            int ranks[most_ranked];
            find_ranks<2>(list, entries, ranks);
            for (int i = 0; i < entries; ++i) {
                emit(ranks[i], list[i]);
            }
            return;
        }
        int low = no_column;
        int high = 0;
        for (int i = 0; i < entries; ++i) {
            const auto place = static_cast<unsigned>(list[i]);
            bits_[place / word_bits] |= Word{1} << (place % word_bits);
            summary_[place / word_bits / word_bits] |= Word{1} << (place / word_bits % word_bits);
            low = std::min(low, list[i]);
            high = std::max(high, list[i]);
        }
        int rank = 0;
        for (int group = low / word_bits / word_bits; group <= high / word_bits / word_bits;
             ++group) {
            for (Word words = std::exchange(summary_[group], 0); words != 0; words &= words - 1) {
                const int word = (group * word_bits) + std::countr_zero(words);
                for (Word bits = std::exchange(bits_[word], 0); bits != 0; bits &= bits - 1) {
                    emit(rank++, (word * word_bits) + std::countr_zero(bits));
                }
            }
        }
    }

    /// Open addressing in the window's first places, at most half full. The list holds the keys.
    template <bool with_values, class Column>
    int hashed(Part& part, Column* columns, V* values) {
        const unsigned places = std::bit_ceil(2 * static_cast<unsigned>(part.products));
        const int shift = std::countl_zero(places) + 1;
        const unsigned stamp = new_stamp(static_cast<int>(places));
        const auto place_of = [&](int column) {
            constexpr unsigned golden_ratio = 0x9E3779B1;
            unsigned place = (static_cast<unsigned>(column) * golden_ratio) >> shift;
            while (stamps_[place] == stamp && list_[place] != column) {
                place = (place + 1) & (places - 1);
            }
            return place;
        };
        int entries = 0;
        for_each_product<with_values>(part, [&](int column, const auto& add_to) {
            const unsigned place = place_of(column);
            if (std::exchange(stamps_[place], stamp) != stamp) {
                list_[place] = column;
                if constexpr (with_values) {
                    columns[entries] = column;
                }
                ++entries;
            }
            if constexpr (with_values) {
                add_to(sums_[place]);
            }
        });
        if constexpr (with_values) {
            std::sort(columns, columns + entries);
            for (int i = 0; i < entries; ++i) {
                values[i] = std::exchange(sums_[place_of(static_cast<int>(columns[i]))],
                                          empty_sum<V>(semiring_));
            }
        }
        return entries;
    }

    V* sums_;  ///< Zero between rows, as are both levels of the bitmap.
    unsigned* stamps_;
    int* list_;
    Word* bits_;
    Word* summary_;
    int window_;
    int whole_width_;  ///< B's, if the window holds that, and else 0.
    Semiring semiring_;
    bool is_scattered_ = false;  ///< The last row was.
    int ready_ = 0;
    unsigned stamp_ = 0;
    Size unpolled_ = 0;
    Monitor* monitor_;
};

}  // namespace anysize::sparse::cpu
