// The solver of the CPU: LAPACK's Fortran routines, from OpenBLAS.
#include <fmt/format.h>

#include "dense/blas.hpp"
#include "dense/linalg/solver.hpp"

namespace anysize::dense::algebra {
namespace {

template <class T>
const void* address_of(const T& argument) {
    if constexpr (std::is_pointer_v<T>) {
        return argument;
    } else {
        static_assert(!std::is_same_v<T, Size>);
        return &argument;
    }
}

/// Calls a routine, named without the letter of its type, and returns its `info`. Fortran takes
/// everything by address, and then the length of each letter; it ignores any more arguments.
template <class... Arguments>
int call(Type type, std::string_view routine, const Arguments&... arguments) {
    const char letter = (is_complex(type) ? "cz" : "sd")[is_double(type) ? 1 : 0];
    const std::string name = fmt::format("{}{}_", letter, routine);
    using Function = void(decltype(address_of(arguments))..., int*, Size, Size, Size);
    int info = 0;
    openblas().find<Function>(name)(address_of(arguments)..., &info, 1, 1, 1);
    if (info < 0) {
        throw DeviceFault(
            fmt::format("LAPACK's {} refused its argument {}. Please report this.", name, -info));
    }
    return info;
}

int rows(const Tensor& a) { return static_cast<int>(a.shape[0]); }
int cols(const Tensor& a) { return static_cast<int>(a.shape[1]); }

/// A workspace, cut into LAPACK's three arrays.
struct Work {
    char* values;
    char* reals;
    char* integers;
    int value_count;
    int real_count;
    int integer_count;

    Work(const Array& workspace, Routine routine, const Tensor& a) : values(workspace.as<char>()) {
        const LapackWork counts(routine, a.type, a.shape[0], a.shape[1]);
        reals = values + (counts.values * size_of(a.type));
        integers = reals + (counts.reals * size_of(real_type(a.type)));
        value_count = static_cast<int>(counts.values);
        real_count = static_cast<int>(counts.reals);
        integer_count = static_cast<int>(counts.integers);
    }
};

class Lapack final : public Solver {
public:
    explicit Lapack(Array workspace) : workspace_(std::move(workspace)) {}

    int cholesky(const Tensor& a) override {
        return call(a.type, "potrf", 'L', rows(a), a.data(), rows(a));
    }

    void reflect(const Tensor& a, const Array& scales) override {
        const Work work(workspace_, Routine::qr, a);
        call(a.type, "geqrf", rows(a), cols(a), a.data(), rows(a), scales.data(), work.values,
             work.value_count);
    }

    void form_q(const Tensor& a, const Array& scales) override {
        const Work work(workspace_, Routine::qr, a);
        call(a.type, is_complex(a.type) ? "ungqr" : "orgqr", rows(a), cols(a), cols(a), a.data(),
             rows(a), scales.data(), work.values, work.value_count);
    }

    int lu(const Tensor& a, const Array& pivots) override {
        return call(a.type, "getrf", rows(a), cols(a), a.data(), rows(a), pivots.data());
    }

    void solve_lu(const Tensor& a, const Array& pivots, const Tensor& b) override {
        call(a.type, "getrs", 'N', rows(a), cols(b), a.data(), rows(a), pivots.data(), b.data(),
             rows(b));
    }

    void substitute(const Tensor& a, const Tensor& b, Triangle how) override {
        const std::complex<float> narrow_one = 1;
        const std::complex<double> wide_one = 1;
        call(a.type, "trsm", how.side, how.half, how.operation, how.diagonal, rows(b), cols(b),
             is_double(a.type) ? address_of(wide_one) : address_of(narrow_one), a.data(), rows(a),
             b.data(), rows(b));
    }

    int eigh(const Tensor& a, bool lower, const Array& values, bool vectors) override {
        const Work work(workspace_, vectors ? Routine::eigh : Routine::eigenvalues, a);
        const auto with = [&](std::string_view routine, const auto&... real_work) {
            return call(a.type, routine, vectors ? 'V' : 'N', lower ? 'L' : 'U', rows(a), a.data(),
                        rows(a), values.data(), work.values, work.value_count, real_work...,
                        work.integers, work.integer_count);
        };
        return is_complex(a.type) ? with("heevd", work.reals, work.real_count) : with("syevd");
    }

    int svd(const Tensor& a, const Array& values, const Array& u, const Array& vh) override {
        const bool vectors = u.size() > 0;
        const Work work(workspace_, vectors ? Routine::svd : Routine::singular_values, a);
        const auto with = [&](const auto&... real_work) {
            return call(a.type, "gesdd", vectors ? 'S' : 'N', rows(a), cols(a), a.data(), rows(a),
                        values.data(), u.data(), rows(a), vh.data(), cols(a), work.values,
                        work.value_count, real_work..., work.integers);
        };
        return is_complex(a.type) ? with(work.reals) : with();
    }

private:
    Array workspace_;
};

}  // namespace

std::unique_ptr<Solver> make_lapack_solver(const Array& workspace) {
    return std::make_unique<Lapack>(workspace);
}

void largest_eigenpairs(const Tensor& a, const Tensor& values, const Tensor& vectors) {
    const int n = rows(a);
    std::vector<double> work(64 * a.shape[0]);
    std::vector<int> integers(10 * a.shape[0]);
    std::vector<int> support(2 * a.shape[0]);
    int found = 0;
    const int info =
        call(Type::float64, "syevr", 'V', 'I', 'L', n, a.data(), n, 0.0, 0.0, n - cols(vectors) + 1,
             n, 0.0, &found, values.data(), vectors.data(), n, support.data(), work.data(),
             static_cast<int>(work.size()), integers.data(), static_cast<int>(integers.size()));
    if (info != 0 || found != cols(vectors)) {
        throw DeviceFault(
            fmt::format("LAPACK's dsyevr found {} of {} eigenvalues, with the status {}. Please "
                        "report this.",
                        found, cols(vectors), info));
    }
}

}  // namespace anysize::dense::algebra
