#include "runtime/monitor.hpp"

#include "anysize/errors.hpp"

namespace anysize {
namespace {

constexpr std::chrono::milliseconds callback_period{50};

}  // namespace

Monitor::Monitor(const Options& options) : options_(&options) {}

void Monitor::begin(std::string_view stage, Size total) {
    stage_ = stage;
    total_ = total;
    done_ = 0;
    poll();
}

void Monitor::advance(Size amount) {
    done_ += amount;
    poll();
}

void Monitor::poll() {
    if (std::this_thread::get_id() == owner_ && !stopped_ && Clock::now() >= next_call_) {
        next_call_ = Clock::now() + callback_period;
        if (options_->cancelled && options_->cancelled()) {
            stop();
        } else if (options_->progress && !stage_.empty()) {
            options_->progress({stage_, done_, total_});
        }
    }
    if (stopped_) {
        throw Cancelled();
    }
}

void Monitor::wait(std::future<void>& work) {
    try {
        while (work.wait_for(callback_period) != std::future_status::ready) {
            poll();
        }
    } catch (const Cancelled&) {
        work.get();  // its own failure, if it has one, is why the job stopped
        throw;
    } catch (...) {
        stop();
        work.wait();
        throw;
    }
    work.get();
}

}  // namespace anysize
