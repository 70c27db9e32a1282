#include "anysize/ct/project.hpp"

#include "ct/operands.hpp"
#include "ct/pointwise.hpp"
#include "ct/projectors.hpp"

namespace anysize::ct {

Outcome<Tensor> project(const Tensor& volume, const Geometry& geometry, const ProjectorOptions& how,
                        const Output& output, const Options& options) {
    const Scan scan(geometry);
    check_volume(volume, scan, "the volume");
    require_apart(output, volume, "the volume");
    return run("This projection", {volume}, output, options, [&](Session& session) {
        Tensor result = session.result(Type::float32, scan.projections_shape());
        require_finite(session, volume, "the volume", "slice");
        trace_forward(session, scan, how.model, volume, result, "Projecting");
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
