// The four ways a job can fail. Each message says what happened, the numbers, and what to change.
#pragma once

#include <stdexcept>
#include <string>

#include "anysize/array.hpp"

namespace anysize {

class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// An argument, a setting or a file is wrong.
class InvalidInput : public Error {
public:
    using Error::Error;
};

/// An index lies outside its axis.
class IndexOutOfRange : public InvalidInput {
public:
    using InvalidInput::InvalidInput;
};

/// No plan fits the device memory, the host memory or the disk.
class DoesNotFit : public Error {
public:
    DoesNotFit(const std::string& message, Size minimum_bytes)
        : Error(message), minimum_bytes_(minimum_bytes) {}

    /// The least amount that would do, of the resource that the message names.
    [[nodiscard]] Size minimum_bytes() const { return minimum_bytes_; }

private:
    Size minimum_bytes_;
};

/// A kernel, the driver or a storage device failed.
class DeviceFault : public Error {
public:
    using Error::Error;
};

/// `Options::cancelled` asked the job to stop.
class Cancelled : public Error {
public:
    Cancelled() : Error("The job was interrupted. Nothing was written.") {}
};

}  // namespace anysize
