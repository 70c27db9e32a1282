// Overlap and order for work that comes in pieces.
#pragma once

#include <chrono>
#include <condition_variable>
#include <future>
#include <mutex>
#include <utility>

#include "runtime/monitor.hpp"

namespace anysize {

/// Runs one step at a time on another thread, such as draining one buffer while the caller fills
/// the next. Declare it after everything that its steps use.
class Background {
public:
    explicit Background(Monitor& monitor) : monitor_(&monitor) {}
    Background(const Background&) = delete;
    Background& operator=(const Background&) = delete;
    Background(Background&&) = delete;
    Background& operator=(Background&&) = delete;
    ~Background() {
        if (step_.valid()) {  // the caller has failed: end the step early
            monitor_->stop();
        }
    }

    /// Waits for the previous step, then starts this one.
    template <class F>
    void start(F step) {
        wait();
        step_ = std::async(std::launch::async, std::move(step));
    }

    /// Rethrows the step's exception.
    void wait() {
        if (auto step = std::move(step_); step.valid()) {
            monitor_->wait(step);
        }
    }

private:
    Monitor* monitor_;
    std::future<void> step_;
};

/// Lets threads that finish pieces out of order deliver them in order.
class Turnstile {
public:
    /// Waits until the pieces before `begin` have passed, runs `deliver`, and moves on to `end`.
    template <class F>
    void pass(Size begin, Size end, Monitor& monitor, const F& deliver) {
        std::unique_lock lock(mutex_);
        while (!moved_.wait_for(lock, std::chrono::milliseconds(20),
                                [&] { return position_ == begin; })) {
            monitor.poll();
        }
        lock.unlock();
        deliver();
        lock.lock();
        position_ = end;
        moved_.notify_all();
    }

private:
    std::mutex mutex_;
    std::condition_variable moved_;
    Size position_ = 0;
};

}  // namespace anysize
