// Blocks of whole lines through zlib, which reads plain and gzipped files alike.
#include "runtime/text_blocks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <new>
#include <system_error>

#include "anysize/errors.hpp"
#include "runtime/job_files.hpp"

namespace anysize {
namespace {

constexpr int gzip_window_bits = 31;  ///< The largest window, in gzip's wrapper.
constexpr int gzip_memory_level = 8;  ///< zlib's default.

[[noreturn]] void throw_unreadable(const std::filesystem::path& path, std::string_view kind,
                                   int error) {
    throw InvalidInput(fmt::format("Cannot read '{}': {}. Give the path of {}.", path.string(),
                                   std::generic_category().message(error), kind));
}

/// The length of the whole lines in a full block. A CR at its very end may be half of a CRLF.
std::size_t whole_lines(std::string_view block) {
    if (block.ends_with('\r')) {
        block.remove_suffix(1);
    }
    const std::size_t last = block.find_last_of("\r\n");
    return last == std::string_view::npos ? 0 : last + 1;
}

}  // namespace

TextBlocks::TextBlocks(const std::filesystem::path& path, std::string_view kind)
    : path_(path), kind_(kind), file_(gzopen(path.string().c_str(), "rb"), gzclose) {
    if (!file_) {
        throw_unreadable(path, kind, errno);
    }
    note_input(path);
    gzbuffer(file_.get(), text_block_bytes / 4);
    std::error_code not_a_regular_file;
    const auto bytes = std::filesystem::file_size(path, not_a_regular_file);
    file_bytes_ = not_a_regular_file ? 0 : static_cast<Size>(bytes);
}

Size TextBlocks::read(void* destination, Size bytes) {
    const auto got = static_cast<Size>(gzfread(destination, 1, bytes, file_.get()));
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status == Z_ERRNO) {
        throw_unreadable(path_, kind_, errno);
    }
    if (status != Z_OK) {
        throw InvalidInput(fmt::format("{}: the gzip data is {}. Copy or download the file again.",
                                       path_.string(),
                                       status == Z_BUF_ERROR ? "truncated" : "corrupt"));
    }
    return got;
}

void TextBlocks::next(std::string& block) {
    block.resize(text_block_bytes);
    const auto kept = static_cast<Size>(unfinished_line_.copy(block.data(), block.size()));
    unfinished_line_.clear();
    block.resize(kept + read(block.data() + kept, text_block_bytes - kept));
    if (std::ssize(block) == text_block_bytes && !is_overlong(block)) {
        const std::size_t length = whole_lines(block);
        unfinished_line_.assign(block, length);
        block.resize(length);
    }
}

Size TextBlocks::file_bytes_read() const { return std::max<Size>(gzoffset(file_.get()), 0); }

Size TextBlocks::text_bytes_at_most() const {
    if (file_bytes_ == 0) {
        return max_size;
    }
    return capped_mul(file_bytes_, gzdirect(file_.get()) != 0 ? 1 : max_gzip_ratio, max_size);
}

std::string gzip_member(std::string& text) {
    z_stream stream{};
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, gzip_window_bits, gzip_memory_level,
                     Z_DEFAULT_STRATEGY) != Z_OK) {
        throw std::bad_alloc();
    }
    const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, deflateEnd);
    std::string member(deflateBound(&stream, text.size()), '\0');
    stream.next_in = reinterpret_cast<Bytef*>(text.data());
    stream.avail_in = static_cast<uInt>(text.size());
    stream.next_out = reinterpret_cast<Bytef*>(member.data());
    stream.avail_out = static_cast<uInt>(member.size());
    deflate(&stream, Z_FINISH);  // Cannot fail with room for the bound.
    member.resize(stream.total_out);
    return member;
}

bool is_overlong(std::string_view block) {
    return std::ssize(block) == text_block_bytes && whole_lines(block) == 0;
}

}  // namespace anysize
