// A file that appears whole or not at all.
#pragma once

#include <filesystem>
#include <string_view>
#include <system_error>

#include "anysize/array.hpp"
#include "runtime/os.hpp"

namespace anysize {

/// Writes beside the target and renames at `commit`, so the data is written once and an earlier
/// file survives any failure. Without `commit`, nothing is left.
class OutputFile {
public:
    /// Throws InvalidInput at once if the folder is missing or read-only, or `path` is a folder.
    explicit OutputFile(const std::filesystem::path& path);

    /// Throws DoesNotFit unless the disk has room for the file to reach `bytes`.
    void require_room(Size bytes) const;

    /// Claims the disk space for a file of exactly `bytes`, or throws DoesNotFit.
    void reserve(Size bytes);

    /// Safe from several threads. A full disk throws DoesNotFit.
    void write_at(Size position, std::string_view bytes);

    /// Reserves `bytes`, at least one, and maps them for writing. The mapping outlives the object.
    std::shared_ptr<void> map(Size bytes);

    void commit();

    [[nodiscard]] std::filesystem::path folder() const { return path_.parent_path(); }

private:
    template <class F>
    void attempt(Size bytes, const F& step);

    std::filesystem::path path_;
    os::TemporaryFile file_;
};

/// Throws DoesNotFit, naming `what` and the `remedy`, unless `folder` has `bytes` free.
void require_disk(const std::filesystem::path& folder, Size bytes, std::string_view what,
                  std::string_view remedy);

/// Reports a failed write of `what`: DoesNotFit for a full disk or quota, else DeviceFault.
[[noreturn]] void throw_disk_error(const std::system_error& error, Size bytes,
                                   std::string_view what, std::string_view remedy);

}  // namespace anysize
