// Fixtures for tests that run on both back ends, or need a GPU. Without one they skip, and say so.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <optional>
#include <string>

#include "anysize/doctor.hpp"
#include "anysize/errors.hpp"

namespace anysize::test {

inline bool has_gpu() {
    static const Diagnosis diagnosis = diagnose();
    return !diagnosis.gpus.empty() && diagnosis.gpus.front().usable;
}

class OnGpu : public testing::Test {
protected:
    void SetUp() override {
        if (!has_gpu()) {
            GTEST_SKIP() << "no usable GPU";
        }
    }

    Options options{.device = "cuda:0"};
};

/// Instantiate it with ANYSIZE_ON_BOTH_BACK_ENDS.
class OnBothBackEnds : public testing::TestWithParam<std::string> {
protected:
    void SetUp() override {
        if (GetParam() == "cuda" && !has_gpu()) {
            GTEST_SKIP() << "no usable GPU";
        }
    }

    Options options{.device = GetParam() == "cuda" ? "cuda:0" : "cpu"};
};

#define ANYSIZE_ON_BOTH_BACK_ENDS(Suite)                              \
    INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values("cpu", "cuda"), \
                             [](const auto& back_end) { return back_end.param; })

/// Sets ANYSIZE_CHECK for a scope.
class CheckedMode {
public:
    explicit CheckedMode(const char* mode) {
        if (const char* earlier = std::getenv(name)) {
            earlier_ = earlier;
        }
        setenv(name, mode, 1);
    }
    CheckedMode(const CheckedMode&) = delete;
    CheckedMode& operator=(const CheckedMode&) = delete;
    CheckedMode(CheckedMode&&) = delete;
    CheckedMode& operator=(CheckedMode&&) = delete;
    ~CheckedMode() { setenv(name, earlier_.c_str(), 1); }

private:
    static constexpr const char* name = "ANYSIZE_CHECK";
    std::string earlier_;
};

/// The error of type E that `action` throws. The test fails if there is none.
template <class E, class Action>
E error_from(const Action& action) {
    try {
        action();
    } catch (const E& error) {
        return error;
    }
    throw std::logic_error("the expected error was not thrown");
}

inline testing::AssertionResult says(const std::exception& error, std::string_view words) {
    if (std::string_view(error.what()).find(words) != std::string_view::npos) {
        return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "'" << error.what() << "' lacks '" << words << "'";
}

}  // namespace anysize::test
