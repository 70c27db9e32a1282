#include "sparse/survey.hpp"

#include <algorithm>

#include "runtime/base/dispatch.hpp"
#include "runtime/base/sizes.hpp"
#include "runtime/device/host_memory.hpp"
#include "runtime/system/threads.hpp"

namespace anysize::sparse {
namespace {

constexpr Size most_blocks = 1024;
constexpr Size blocks_per_poll = 16;
constexpr Size least_entries_per_thread = 1 << 15;

template <class Column, class Offset>
ProductBounds bounds_of(const CsrView& a, const CsrView& b, Range rows) {
    const auto* columns = a.columns.as<Column>();
    const auto* b_offsets = b.offsets.as<Offset>();
    ProductBounds bounds;
    for (Size row = rows.begin; row < rows.end; ++row) {
        const Size first = index_at(a.offsets, row);
        const Size last = index_at(a.offsets, row + 1);
        Size products = 0;
        Size longest = 0;
        for (Size i = first; i < last; ++i) {
            const Size length = b_offsets[columns[i] + 1] - b_offsets[columns[i]];
            products += length;
            longest = std::max(longest, length);
        }
        checked_add(bounds.products, products);
        bounds.add_row(last - first, products, longest, b.cols);
    }
    return bounds;
}

}  // namespace

ProductBounds survey_rows(const CsrView& a, const CsrView& b, Range rows) {
    return with_index(a.columns.type, [&]<class Column>() {
        return with_index(b.offsets.type,
                          [&]<class Offset>() { return bounds_of<Column, Offset>(a, b, rows); });
    });
}

Survey survey(const CsrView& a, const CsrView& b, Monitor& monitor) {
    Survey found;
    found.rows_per_block = std::max<Size>(ceil_div(a.rows, most_blocks), 1);
    std::vector<ProductBounds> blocks(ceil_div(a.rows, found.rows_per_block));
    const auto workers =
        static_cast<int>(std::min<Size>(a.entries() / least_entries_per_thread, thread_count()));
    parallel_for(std::ssize(blocks), workers, [&](Size block, int /*worker*/) {
        if (block % blocks_per_poll == 0) {
            monitor.poll();
            HostMemory::trim();
        }
        const Size begin = block * found.rows_per_block;
        blocks[block] = survey_rows(a, b, {begin, std::min(a.rows, begin + found.rows_per_block)});
    });
    for (const ProductBounds& block : blocks) {
        const Size rows = (std::ssize(found.work) + 1) * found.rows_per_block;
        found.work.push_back(checked_add(checked_add(found.products, block.products), rows));
        found.add(block);
    }
    return found;
}

std::vector<Size> balanced_ends(const Survey& survey, Range rows, Size parts) {
    const Size first_block = rows.begin / survey.rows_per_block;
    const Size blocks = ceil_div(rows.end, survey.rows_per_block) - first_block;
    std::vector<Size> ends;
    for (Size part = 1; part < parts; ++part) {
        Size end = rows.begin + (rows.size() * part / parts);
        if (blocks >= parts) {
            const Size before = first_block > 0 ? survey.work[first_block - 1] : 0;
            const Size work = survey.work[first_block + blocks - 1] - before;
            const auto block =
                std::ranges::lower_bound(survey.work, before + (work / parts * part));
            end = (block - survey.work.begin() + 1) * survey.rows_per_block;
        }
        ends.push_back(std::clamp(end, (ends.empty() ? rows.begin : ends.back()) + 1,
                                  rows.end - (parts - part)));
    }
    ends.push_back(rows.end);
    return ends;
}

}  // namespace anysize::sparse
