// Squares a matrix that is already on the GPU, in the program's own buffers. C stays there too.
//
//   | 1 2 |   | 1 2 |   | 1 8 |
//   | 0 3 | x | 0 3 | = | 0 9 |
#include <cuda_runtime_api.h>

#include <algorithm>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <vector>

#include <anysize/doctor.hpp>
#include <anysize/sparse.hpp>

namespace {

void check(cudaError_t status) {
    if (status != cudaSuccess) {
        throw std::runtime_error(cudaGetErrorString(status));
    }
}

template <class T>
std::shared_ptr<T> upload(const std::vector<T>& host) {
    void* memory = nullptr;
    check(cudaMalloc(&memory, host.size() * sizeof(T)));
    std::shared_ptr<T> buffer(static_cast<T*>(memory), cudaFree);
    check(cudaMemcpy(memory, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice));
    return buffer;
}

template <class T>
std::vector<T> download(const anysize::Array& array) {
    std::vector<T> host(array.size());
    check(cudaMemcpy(host.data(), array.data(), array.bytes(), cudaMemcpyDeviceToHost));
    return host;
}

}  // namespace

int main() try {
    using anysize::view_of;

    const anysize::Diagnosis machine = anysize::diagnose();
    const auto usable = std::ranges::find(machine.gpus, true, &anysize::GpuInfo::usable);
    if (usable == machine.gpus.end()) {
        std::cout << "Skipped: " << machine.problems.front().cause << '\n';
        return 0;
    }
    const int gpu = usable->ordinal;
    check(cudaSetDevice(gpu));

    const auto offsets = upload<int>({0, 2, 3});
    const auto columns = upload<int>({0, 1, 1});
    const auto values = upload<float>({1, 2, 3});
    const anysize::sparse::CsrView a{2, 2, view_of(offsets.get(), 3, gpu),
                                     view_of(columns.get(), 3, gpu), view_of(values.get(), 3, gpu)};

    const auto [c, report] = anysize::sparse::multiply(a, a);

    const bool right = c.values.gpu() == gpu && download<int>(c.offsets) == std::vector{0, 2, 3} &&
                       download<int>(c.columns) == std::vector{0, 1, 1} &&
                       download<float>(c.values) == std::vector<float>{1, 8, 9};
    std::cout << "C has " << c.entries() << " entries, left on " << report.device << ": "
              << (right ? "correct" : "WRONG") << '\n';
    return right ? 0 : 1;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
