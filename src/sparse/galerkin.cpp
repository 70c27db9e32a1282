// R · (A · P), as two products.
#include "runtime/checkpoint/peers.hpp"
#include "runtime/job/ram_claim.hpp"
#include "sparse/operands.hpp"

namespace anysize::sparse {
namespace {

/// What the options allow a device, if they set a limit.
std::optional<Size> limit_of(const Options& options) {
    std::optional<Size> limit = options.memory;
    for (const DeviceProfile& profile : options.like) {
        limit = std::min(limit.value_or(max_size), profile.memory_bytes);
    }
    return limit;
}

std::optional<Size> half_of(std::optional<Size> limit) {
    return limit ? std::optional(ceil_div(*limit, 2)) : std::nullopt;
}

/// The offsets of A · P if no two products of a row met in one entry.
Array longest_offsets(const Request& request, const Options& options) {
    constexpr Size rows_per_poll = Size{1} << 14;
    Array array;
    run_product(request, true, options, [&](Session& session) {
        Operands operands(session, request);
        operands.move_to_host(session);
        const CsrView& a = operands.a;
        array = session.job().host().allocate("the offsets of A times P", Type::int64, a.rows + 1);
        Size* offsets = array.as<Size>();
        for (Size row = 0; row < a.rows; ++row) {
            if (row % rows_per_poll == 0) {
                session.monitor().poll();
                HostMemory::trim();
            }
            offsets[row + 1] =
                offsets[row] + survey_rows(a, operands.b, {row, row + 1}).entries_at_most;
        }
    });
    return array;
}

/// Plans the second product with the longest rows that the first could give it.
Report plan_both(const CsrView& r, Request first, const MultiplyOptions& outer,
                 const Options& options) {
    first.how.result = Place::host;
    const Report before = plan_multiply(first, options);
    const Array offsets = longest_offsets(first, options);
    const CsrHeader middle = first.header_at_most(before.counts.at("entries_at_most"));
    Request second(r,
                   {middle.rows,
                    middle.cols,
                    offsets.view(),
                    {.type = middle.column_type},
                    {.type = middle.value_type},
                    true},
                   outer, false);
    second.b.columns.size = second.b.values.size = offsets.as<Size>()[middle.rows];
    const auto held = claim_ram(before.host_bytes);
    Report report = plan_multiply(second, options);
    if (outer.mask && !outer.complement) {
        // With shorter rows, the run may not find it worth computing only the mask's entries.
        second.how.complement = true;
        const Report whole = plan_multiply(second, options);
        report.host_bytes = std::max(report.host_bytes, whole.host_bytes);
        report.disk_bytes = std::max(report.disk_bytes, whole.disk_bytes);
    }
    report.planned_bytes = report.budget_bytes;
    report.buffers = {{"both products, at most", report.budget_bytes}};
    report.host_bytes += before.host_bytes;
    report.disk_bytes += before.disk_bytes;
    report.tiles += before.tiles;
    report.counts.clear();
    return report;
}

/// R times the first product, which is still held.
Outcome<Csr> finish(const CsrView& r, const Outcome<Csr>& first, const MultiplyOptions& outer,
                    Options options) {
    const auto& [product, before] = first;
    const Size held =
        product.offsets.gpu() != on_host
            ? product.offsets.bytes() + product.columns.bytes() + product.values.bytes()
            : 0;
    options.memory = held > 0 && limit_of(options) ? *limit_of(options) - held : options.memory;
    Outcome<Csr> outcome = multiply(r, product.view(), outer, options);
    Report& report = outcome.report;
    if (held > 0) {
        report.buffers.push_back({"A times P", held});
    }
    report.budget_bytes += held;
    report.planned_bytes += held;
    if (before.planned_bytes > report.planned_bytes) {
        report.planned_bytes = before.planned_bytes;
        report.buffers = before.buffers;
    }
    report.peak_bytes = std::max(*before.peak_bytes, *report.peak_bytes + held);
    report.host_bytes += before.host_bytes;
    report.disk_bytes += before.disk_bytes;
    report.tiles += before.tiles;
    *report.seconds += *before.seconds;
    return outcome;
}

}  // namespace

Outcome<Csr> galerkin(const GalerkinOperand& r, const GalerkinOperand& a, const GalerkinOperand& p,
                      const MultiplyOptions& how, const Options& options, bool plan_only) {
    require_no_ranks(options, "A Galerkin product");
    MultiplyOptions inner{.transpose_a = a.transpose,
                          .transpose_b = p.transpose,
                          .semiring = how.semiring,
                          .reproducible = how.reproducible};
    MultiplyOptions outer = how;
    outer.transpose_a = r.transpose;
    outer.transpose_b = false;
    const Size a_cols = extent_of(a.matrix, a.transpose).cols;
    if (const Size p_rows = extent_of(p.matrix, p.transpose).rows; a_cols != p_rows) {
        throw InvalidInput(fmt::format(
            "The shapes do not match: A has {} columns, and P has {} rows.", a_cols, p_rows));
    }
    const Request first(a.matrix, p.matrix, inner, !plan_only);
    const CsrHeader middle = first.header(0);
    const auto [r_rows, r_cols] = extent_of(r.matrix, r.transpose);
    if (r_cols != middle.rows) {
        throw InvalidInput(fmt::format(
            "The shapes do not match: R has {} columns, and A has {} rows.", r_cols, middle.rows));
    }
    check_choices(outer,
                  {.rows = r_rows,
                   .cols = middle.cols,
                   .value_type = common_value_type(r.matrix.values.type, middle.value_type)});
    if (how.result == Place::with_operands && first.operand_gpu() != on_host) {
        outer.result = Place::gpu;
    }
    // Each product has half of a set host budget, since the first's result outlasts it.
    Options each = options;
    each.host_memory = half_of(options.host_memory);
    if (plan_only) {
        return {{}, plan_both(r.matrix, first, outer, each)};
    }
    // A · P stays on its operands' GPU if half of a set budget holds it, and the rest is enough.
    if (first.operand_gpu() != on_host) {
        Options half = each;
        half.memory = half_of(limit_of(options));
        try {
            return finish(r.matrix, multiply(a.matrix, p.matrix, inner, half), outer, each);
        } catch (const DoesNotFit&) {
            inner.result = Place::host;
        }
    }
    return finish(r.matrix, multiply(a.matrix, p.matrix, inner, each), outer, each);
}

}  // namespace anysize::sparse
