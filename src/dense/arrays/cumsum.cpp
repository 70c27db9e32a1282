// Cumulative sums. Devices take groups of lanes in turn, and carry each lane's total from one of
// its tiles to the next.
#include "dense/arrays/operations.hpp"
#include "dense/arrays/scan.hpp"

namespace anysize::dense {
namespace arrays {

void cumsum(Session& session, const Tensor& x, int first, int last, const Tensor& result) {
    constexpr std::string_view totals_name = "totals of chunks";
    constexpr std::string_view carries_name = "totals of lanes";
    if (x.size() == 0) {
        return;
    }
    const Type type = computed_as(x.type);
    const Type wide = is_value(type) ? common_value_type(type, Type::float64) : Type::int64;
    const Crew crew(session, x.size(), {x, result});
    const Port in = crew.port("elements", x, type);
    const Port out = crew.port("sums", result, is_value(type) ? type : wide);
    const auto buffers = [&](Size elements) {
        const LaneShape shape = Lanes(x.shape, first, last, elements).largest();
        BufferList list;
        in.add_to(list, shape.lanes() * shape.length);
        out.add_to(list, shape.lanes() * shape.length);
        list.add(totals_name, wide, scan_totals(shape));
        list.add(carries_name, wide, shape.lanes());
        return list;
    };
    const Size elements = crew.tile_elements(in.in_place && out.in_place, buffers);
    const Lanes lanes(x.shape, first, last, elements);
    crew.run("Summing", buffers(elements), lanes.groups(), lanes.groups() * lanes.steps(),
             [&](Size group, Worker& worker) {
                 for (Size step = 0; step < lanes.steps(); ++step) {
                     const Tensor tile = worker.read(in, lanes.step(step, lanes.group(group, x)));
                     const Tensor sums = lanes.step(step, lanes.group(group, result));
                     execute(*worker.device,
                             Scan{type, tile.data(), lanes.shape_of(tile),
                                  worker.target(out, sums).data(),
                                  worker.buffers.get(totals_name).data(),
                                  worker.buffers.get(carries_name).data(), step > 0});
                     worker.device->finish();
                     worker.write(out, sums);
                     session.monitor().poll();
                 }
             });
}

}  // namespace arrays

Outcome<Tensor> cumsum(const Tensor& x, std::optional<int> axis, const Output& output,
                       const Options& options) {
    const int first = axis ? arrays::checked_axis(*axis, x) : 0;
    const Type type = is_value(arrays::computed_as(x.type)) ? x.type : Type::int64;
    return run("This cumulative sum", {x}, output, options, [&](Session& session) {
        Tensor result =
            arrays::result_of_kind(session, output, type, axis ? x.shape : Shape{x.size()});
        const Tensor sums = axis ? result : *result.reshaped(x.shape);
        arrays::cumsum(session, arrays::kept_safe(session, x, sums, true), first,
                       axis ? first + 1 : x.rank(), sums);
        return result;
    });
}

}  // namespace anysize::dense
