// Blocks of whole lines through zlib, which reads plain and gzipped files alike.
#include "sparse/files/text_blocks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "anysize/errors.hpp"

namespace anysize::sparse {
namespace {

[[noreturn]] void throw_unreadable(const std::filesystem::path& path, int error) {
    throw InvalidInput(fmt::format("Cannot read {}: {}. Give the path of a Matrix Market file.",
                                   path.string(), std::generic_category().message(error)));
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

TextBlocks::TextBlocks(const std::filesystem::path& path)
    : path_(path), file_(gzopen(path.string().c_str(), "rb"), gzclose) {
    if (!file_) {
        throw_unreadable(path, errno);
    }
    gzbuffer(file_.get(), text_block_bytes / 4);
    std::error_code not_a_regular_file;
    const auto bytes = std::filesystem::file_size(path, not_a_regular_file);
    file_bytes_ = not_a_regular_file ? 0 : static_cast<Size>(bytes);
}

void TextBlocks::next(std::string& block) {
    block.resize(text_block_bytes);
    const std::size_t kept = unfinished_line_.copy(block.data(), block.size());
    unfinished_line_.clear();
    const int got =
        gzread(file_.get(), block.data() + kept, static_cast<unsigned>(block.size() - kept));

    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status == Z_ERRNO) {
        throw_unreadable(path_, errno);
    }
    if (status != Z_OK) {
        throw InvalidInput(fmt::format("{}: the gzip data is {}. Copy or download the file again.",
                                       path_.string(),
                                       status == Z_BUF_ERROR ? "truncated" : "corrupt"));
    }

    block.resize(kept + static_cast<std::size_t>(got));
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

bool is_overlong(std::string_view block) {
    return std::ssize(block) == text_block_bytes && whole_lines(block) == 0;
}

}  // namespace anysize::sparse
