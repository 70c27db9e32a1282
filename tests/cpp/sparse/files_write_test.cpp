// The writers: exact text, round trips, zip archives read by their directory, and failures.
#include <cstdint>
#include <cstring>
#include <vector>

#include "sparse/files_support.hpp"

namespace anysize::sparse::files_test {
namespace {

namespace fs = std::filesystem;

template <class Value>
struct Small {
    std::vector<Size> offsets{0, 0, 2, 2, 3};
    std::vector<std::int32_t> columns{0, 4, 1};
    std::vector<Value> values;

    [[nodiscard]] CsrView view() const {
        return {4, 5, view_of(offsets), view_of(columns), view_of(values)};
    }
};

/// Values of every magnitude, in one long row and many short or empty ones.
Csr random_matrix(Size rows, Size count) {
    std::mt19937 random(3);
    std::vector<Size> row_indices;
    std::vector<Size> columns;
    std::vector<Complex> values;
    const auto number = [&] {
        return std::ldexp(std::normal_distribution()(random),
                          static_cast<int>(random() % 2000) - 1000);
    };
    for (Size k = 0; k < count; ++k) {
        row_indices.push_back(k % 2 == 0 ? rows / 2 : static_cast<Size>(random() % rows));
        columns.push_back(k);
        values.emplace_back(number(), number());
    }
    return from_coordinates(rows, count, view_of(row_indices), view_of(columns), view_of(values));
}

/// The members of a stored zip64 archive, found through its directory, with their CRCs checked.
std::map<std::string, std::string> unzip(const std::string& zip) {
    const auto number = [&](std::size_t position, std::size_t bytes) {
        std::size_t value = 0;
        std::memcpy(&value, zip.substr(position, bytes).data(), bytes);
        return value;
    };
    std::map<std::string, std::string> members;
    const std::size_t zip64_end = number(zip.size() - 34, 8);
    std::size_t entry = number(zip64_end + 48, 8);
    for (std::size_t k = 0; k < number(zip64_end + 32, 8); ++k) {
        const std::size_t extra = entry + 46 + number(entry + 28, 2);
        const std::size_t local = number(extra + 20, 8);
        EXPECT_EQ(zip.substr(entry, 4) + zip.substr(local, 4), "PK\1\2PK\3\4");
        const std::string bytes = zip.substr(
            local + 30 + number(local + 26, 2) + number(local + 28, 2), number(extra + 4, 8));
        EXPECT_EQ(number(entry + 16, 4),
                  crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
        members[zip.substr(entry + 46, number(entry + 28, 2))] = bytes;
        entry = extra + number(entry + 30, 2);
    }
    return members;
}

void expect_npy(const std::string& npy, std::string_view descr, const View& elements) {
    constexpr std::size_t header_bytes = 128;
    const std::string header = npy.substr(0, header_bytes);
    EXPECT_TRUE(mentions(header, descr));
    EXPECT_TRUE(mentions(header, "(" + std::to_string(elements.size) + ",)"));
    EXPECT_TRUE(npy.substr(header_bytes) == std::string(elements.as<char>(), elements.bytes()));
}

class Writers : public WithFolder {
protected:
    [[nodiscard]] fs::path written(const CsrView& matrix, const std::string& name) const {
        write(matrix, *open_writer(folder / name));
        return folder / name;
    }

    const Small<double> small{.values = {0.1, -2, 1e300}};
    const std::vector<std::string> names{"c.mtx", "c.mtx.gz", "c.npz"};
};

TEST_F(Writers, MatrixMarketHasTheShortestNumbers) {
    EXPECT_EQ(
        contents_of(written(small.view(), "c.MTX")),
        "%%MatrixMarket matrix coordinate real general\n4 5 3\n2 1 0.1\n2 5 -2\n4 2 1e+300\n");
    const Small<std::complex<float>> narrow{.values = {{0.1F, 1}, {0, 0}, {3, -0.3F}}};
    EXPECT_EQ(contents_of(written(narrow.view(), "c.mtx")),
              "%%MatrixMarket matrix coordinate complex general\n4 5 3\n"
              "2 1 0.1 1\n2 5 0 0\n4 2 3 -0.3\n");
}

TEST_F(Writers, MatrixMarketRoundTripsExactly) {
    for (const auto& [rows, count] : {std::pair(0, 0), {3, 0}, {1, 1}, {70'000, 150'000}}) {
        const Csr matrix = random_matrix(rows, count);
        for (const char* name : {"c.mtx", "c.Mtx.GZ"}) {
            const Csr again = read_matrix_market(written(matrix.view(), name));
            EXPECT_EQ(again.rows, rows);
            EXPECT_TRUE(entries_of(again) == entries_of(matrix)) << name << ' ' << count;
        }
        EXPECT_TRUE(contents_of(folder / "c.Mtx.GZ").starts_with("\x1f\x8b"));
    }
}

TEST_F(Writers, NpzHoldsTheArrays) {
    for (const auto& [rows, count] : {std::pair(0, 0), {70'000, 300'000}}) {
        const Csr matrix = random_matrix(rows, count);
        const auto members = unzip(contents_of(written(matrix.view(), "c.npz")));
        ASSERT_EQ(members.size(), 5);
        EXPECT_TRUE(members.at("format.npy").ends_with("\ncsr"));
        expect_npy(members.at("shape.npy"), "<i8", view_of(std::vector<Size>{rows, count}));
        expect_npy(members.at("indptr.npy"), "<i4", matrix.offsets.view());
        expect_npy(members.at("indices.npy"), "<i4", matrix.columns.view());
        expect_npy(members.at("data.npy"), "<c16", matrix.values.view());
    }
}

TEST_F(Writers, NpzGivesBothIndexArraysTheWiderType) {
    const auto members = unzip(contents_of(written(small.view(), "c.NPZ")));
    expect_npy(members.at("indptr.npy"), "<i8", view_of(small.offsets));
    expect_npy(members.at("indices.npy"), "<i8", view_of(std::vector<Size>{0, 4, 1}));
}

TEST_F(Writers, PanelsMayBeEmpty) {
    const CsrView matrix = small.view();
    for (const char* name : {"c.mtx", "c.npz"}) {
        const std::string whole = contents_of(written(matrix, name));
        const auto writer = open_writer(folder / name);
        writer->begin({4, 5, 3, Type::int64, Type::int32, Type::float64});
        for (const auto& [first, last] : {std::pair(0, 0), {0, 1}, {1, 2}, {2, 2}, {2, 4}}) {
            const Size begin = small.offsets[first];
            const Size end = small.offsets[last];
            writer->write({first,
                           std::span(small.offsets).subspan(first, last - first + 1),
                           matrix.columns.slice(begin, end),
                           matrix.values.slice(begin, end),
                           {}});
        }
        writer->finish();
        EXPECT_EQ(contents_of(folder / name), whole);
    }
}

TEST_F(Writers, FailuresLeaveAnEarlierFileAndNothingElse) {
    const CsrView matrix = small.view();
    const CsrHeader header{4, 5, 3, Type::int64, Type::int32, Type::float64};
    const CsrHeader vast{1 << 30, 1 << 30, Size{1} << 57, Type::int64, Type::int64, Type::float64};
    for (const std::string& name : names) {
        const fs::path path = save(name, "earlier");
        EXPECT_THROW(open_writer(path)->expect_at_least(vast), DoesNotFit);
        EXPECT_THROW(open_writer(path)->begin(vast), DoesNotFit);
        {
            const auto writer = open_writer(path);
            writer->begin(header);
            EXPECT_THROW(writer->write({1, small.offsets, matrix.columns, matrix.values, {}}),
                         InvalidInput);
            EXPECT_THROW(writer->write({0, small.offsets, matrix.columns, matrix.values,
                                        [] { throw Cancelled(); }}),
                         Cancelled);
            EXPECT_THROW(writer->finish(), InvalidInput);
        }
        EXPECT_EQ(contents_of(path), "earlier");
    }
    EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 3);
}

TEST_F(Writers, RefuseBadNamesAtOnce) {
    EXPECT_TRUE(mentions(failure_of([&] { open_writer(folder / "c.txt"); }), ".mtx.gz or .npz"));
    EXPECT_THROW(open_writer(folder / "absent" / "c.npz"), InvalidInput);
}

TEST_F(Writers, RefuseAMalformedMatrix) {
    Small<double> bad = small;
    bad.offsets[2] = 1000;
    EXPECT_THROW(write(bad.view(), *open_writer(folder / "c.mtx")), InvalidInput);
    EXPECT_TRUE(fs::is_empty(folder));
}

}  // namespace
}  // namespace anysize::sparse::files_test
