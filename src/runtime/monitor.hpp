// Progress and cancellation for one job.
#pragma once

#include <atomic>
#include <chrono>
#include <future>
#include <string_view>
#include <thread>

#include "anysize/options.hpp"

namespace anysize {

/// Any thread may poll and advance. The user's callbacks run only on the thread that made the
/// monitor, so that thread must poll too, or wait through `wait`.
class Monitor {
public:
    /// `options` must outlive the monitor.
    explicit Monitor(const Options& options);

    /// Starts a stage; `stage` is a string literal. Only the thread that made the monitor calls it.
    void begin(std::string_view stage, Size total);

    /// Records finished work, and polls.
    void advance(Size amount);

    /// Throws Cancelled once the user has asked for that, or after `stop`.
    void poll();

    /// Makes every later poll throw, to bring the other threads home after a failure.
    void stop() { stopped_ = true; }

    /// Waits for `work` while serving the callbacks, and rethrows its exception. It returns or
    /// throws only once `work` has ended.
    void wait(std::future<void>& work);

private:
    using Clock = std::chrono::steady_clock;

    const Options* options_;
    std::thread::id owner_ = std::this_thread::get_id();
    Clock::time_point next_call_;
    std::string_view stage_;
    Size total_ = 0;
    std::atomic<Size> done_ = 0;
    std::atomic<bool> stopped_ = false;
};

}  // namespace anysize
