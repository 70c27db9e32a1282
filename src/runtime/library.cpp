#include "runtime/library.hpp"

#include <fmt/format.h>

#include "anysize/errors.hpp"
#include "runtime/os.hpp"

#ifndef ANYSIZE_CUDA_LIBRARIES
#define ANYSIZE_CUDA_LIBRARIES ""
#endif

namespace anysize {

Library::Library(const std::string& file, std::string_view remedy, const std::string& folder)
    : file_(file) {
    std::string failure;
    handle_ = os::load_library(file, failure);
    if (std::string ignored; handle_ == nullptr && !folder.empty()) {
        handle_ = os::load_library(folder + "/" + file, ignored);
    }
    if (handle_ == nullptr) {
        throw DeviceFault(
            fmt::format("This job needs a library that cannot be loaded: {}. {}", failure, remedy));
    }
}

Library Library::nvidia(std::string_view name, int version) {
    return {fmt::format("lib{}.so.{}", name, version),
            "Install the CUDA toolkit, put its libraries on LD_LIBRARY_PATH, or use --device cpu.",
            ANYSIZE_CUDA_LIBRARIES};
}

void* Library::address_of(const std::string& name) const {
    void* address = os::find_symbol(handle_, name.c_str());
    if (address == nullptr) {
        throw DeviceFault(
            fmt::format("{} has no function '{}'. Install a later version.", file_, name));
    }
    return address;
}

}  // namespace anysize
