#include "anysize/ct/project.hpp"

#include "ct/operands.hpp"
#include "ct/pointwise.hpp"
#include "ct/projectors.hpp"
#include "runtime/transfer.hpp"

namespace anysize::ct {

constexpr Size roomy_copies = 8;

Outcome<Tensor> project(const Tensor& volume, const Geometry& geometry, const ProjectorOptions& how,
                        const Output& output, const Options& options) {
    const Scan scan(geometry);
    check_volume(volume, scan, "the volume");
    require_apart(output, volume, "the volume");
    return run("This projection", {volume}, output, options, [&](Session& session) {
        Tensor result = session.result(Type::float32, scan.projections_shape());
        // With room to spare, the search for NaN is quicker on the GPU.
        Tensor source = volume;
        if (!usable_in_place(session, volume) &&
            fits_on_devices(session, {roomy_copies, volume.size()})) {
            source = working_array(session, volume.shape, "the volume");
            copy(session, volume, source);
        }
        require_finite(session, source, "the volume", "slice");
        trace_forward(session, scan, how.model, source, result, "Projecting");
        return result;
    });
}

Outcome<Tensor> backproject(const Tensor& projections, const Geometry& geometry,
                            const ProjectorOptions& how, const Output& output,
                            const Options& options) {
    const Scan scan(geometry);
    check_projections(projections, scan);
    require_apart(output, projections, "the projections");
    return run("This back projection", {projections}, output, options, [&](Session& session) {
        Tensor result = session.result(Type::float32, scan.volume_shape());
        require_finite(session, projections, "the projections", "view");
        backproject(session, scan, how, projections, result, "Back projecting");
        return result;
    });
}

}  // namespace anysize::ct
