// What the bindings of every engine share: running a job, and reporting on it.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <functional>

#include "anysize/options.hpp"
#include "anysize/report.hpp"

namespace anysize::python {

namespace nb = nanobind;

/// Runs `work` without the GIL, under the settings of `job`, an `anysize._job.Job`. An exception
/// from a signal handler or from the job's progress function cancels the work and is raised as is.
void run_job(nb::handle job, const std::function<void(const Options&)>& work);

/// As `run_job`, for work that has a result.
template <class Work>
auto result_of_job(nb::handle job, const Work& work) {
    std::invoke_result_t<Work, const Options&> result;
    run_job(job, [&](const Options& options) { result = work(options); });
    return result;
}

/// The fields of `--json`.
nb::dict to_dict(const Report& report);

/// Types and devices, by DLPack's codes and NumPy's names. Unknown ones throw InvalidInput.
nb::dlpack::dtype dlpack_type(Type type);
Type type_of(nb::dlpack::dtype type);
Type type_named(std::string_view name);
int gpu_of(int device_type, int device_id);

/// The job's checkpoint and ranks.
void add_lasting_options(nb::handle job, Options& options);

void bind_job_files(nb::module_& module);
void bind_lasting(nb::module_& module);
void bind_arrays(nb::module_& module);
void bind_tensors(nb::module_& module);
void bind_sparse(nb::module_& module);
void bind_sparse_toolkit(nb::module_& module);
void bind_dense(nb::module_& module);
void bind_xray(nb::module_& module);
void bind_xray_files(nb::module_& module);
void bind_ct(nb::module_& module);
void bind_ct_preprocess(nb::module_& module);
void bind_spikes(nb::module_& module);
void bind_inputs();

}  // namespace anysize::python
