// A text file, plain or gzipped, as a stream of blocks of whole lines.
#pragma once

#include <zlib.h>

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "anysize/array.hpp"
#include "runtime/sizes.hpp"

namespace anysize {

/// Also the longest line, its ending included.
inline constexpr Size text_block_bytes = 256 * kib;

/// The most that DEFLATE can shrink anything.
inline constexpr Size max_gzip_ratio = 1032;

inline constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

class TextBlocks {
public:
    /// Throws InvalidInput if the file cannot be opened. `kind` is a literal, such as "a .vox
    /// file".
    TextBlocks(const std::filesystem::path& path, std::string_view kind);

    /// Replaces `block` with the next lines, or with nothing at the end of the file. A line that is
    /// too long fills a block alone: see `is_overlong`. Throws InvalidInput for damaged gzip.
    void next(std::string& block);

    /// In place of `next`, for a file that is not text. Gives fewer `bytes` only at its end.
    Size read(void* destination, Size bytes);

    /// Bytes on disk, or 0 for a pipe.
    [[nodiscard]] Size file_bytes() const { return file_bytes_; }
    [[nodiscard]] Size file_bytes_read() const;

    /// The most text that a file of this size can hold.
    [[nodiscard]] Size text_bytes_at_most() const;

private:
    std::filesystem::path path_;
    std::string_view kind_;
    std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
    Size file_bytes_ = 0;
    std::string unfinished_line_;
};

/// `text` as a gzip file, or as one member of one.
std::string gzip_member(std::string& text);

/// Whether the block is only the start of a line.
bool is_overlong(std::string_view block);

/// Removes the first line from `text`, and returns it without its LF, CRLF or CR.
inline std::string_view take_line(std::string_view& text) {
    std::size_t length = 0;
    while (length < text.size() && text[length] != '\n' && text[length] != '\r') {
        ++length;
    }
    const std::string_view line = text.substr(0, length);
    text.remove_prefix(length);
    if (!text.empty()) {
        text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
    }
    return line;
}

}  // namespace anysize
