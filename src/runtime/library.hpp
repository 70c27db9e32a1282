// A numerical library that is loaded at first use, so that jobs without it need not have it.
#pragma once

#include <string>
#include <string_view>

namespace anysize {

class Library {
public:
    /// Looks for `file` as the system's loader does, and then in `folder`. Throws DeviceFault,
    /// with the `remedy`, if it is in neither.
    Library(const std::string& file, std::string_view remedy, const std::string& folder = {});

    /// One of NVIDIA's, such as ("cublas", 13), from the system or the toolkit of the build.
    static Library nvidia(std::string_view name, int version);

    template <class Function>
    [[nodiscard]] Function* find(const std::string& name) const {
        return reinterpret_cast<Function*>(address_of(name));
    }

private:
    [[nodiscard]] void* address_of(const std::string& name) const;

    std::string file_;
    void* handle_;
};

/// A function that a header declares, from a library that is not linked.
#define ANYSIZE_FIND(library, function) (library).find<decltype(function)>(#function)

}  // namespace anysize
