// A pass over the recording: batches with halos, uploaded ahead and preprocessed on the devices.
#pragma once

#include <functional>

#include "runtime/tiles/stage.hpp"
#include "spikes/kernels/detect.hpp"
#include "spikes/kernels/filter.hpp"
#include "spikes/kernels/preprocess.hpp"
#include "spikes/model.hpp"

namespace anysize::spikes {

/// How far a pass preprocesses. `corrected` is whitened across contacts and corrected for drift;
/// `flattened` is whitened in time too.
enum class Step : std::uint8_t { filtered, referenced, corrected, flattened };

/// What unequal gains leave of an artefact can pass for a spike from this size of the reference on,
/// in standard deviations of the noise.
inline constexpr float least_artefact = 8;

struct Batch {
    Size stretch = 0;  ///< Which of the pass's stretches it is part of.
    Interval own{};
    Size origin = 0;  ///< The sample at the start of its rows.
    Plane data{};
    Plane spare{};

    [[nodiscard]] int begin() const { return static_cast<int>(own.begin - origin); }
    [[nodiscard]] int end() const { return static_cast<int>(own.end - origin); }
};

/// A share of a pass. A GPU has several, each with its own queue and thread: while one waits for
/// the host or for the last segments of a pursuit, the others' kernels run.
class Lane {
public:
    Lane(const Model& model, const Station& station);

    [[nodiscard]] const Model& model() const { return *model_; }
    [[nodiscard]] Device& device() const { return *device_; }

    template <class T>
    [[nodiscard]] T* get(std::string_view name) const {
        return buffers_.get(name).as<T>();
    }

    /// Fills the front of a buffer once queued work has ended, and returns that.
    template <class Range, class T = std::ranges::range_value_t<Range>>
    const T* put(std::string_view name, const Range& values) const {
        put_bytes(buffers_.get(name), std::as_bytes(std::span(values)));
        return get<T>(name);
    }

    /// Waits for queued work, and copies device memory to the host.
    template <class T>
    void fetch(const T* from, std::span<T> to) const {
        fetch_bytes(from, std::as_writable_bytes(to));
    }

    /// The lists of Neighbourhoods::neighbours, and Basis::shifted.
    [[nodiscard]] ContactLists neighbours() const;
    [[nodiscard]] const float* basis() const { return get<float>("the basis"); }

    /// The marks of a batch's own samples.
    [[nodiscard]] std::vector<std::uint8_t> marks(const Batch& batch) const;

    /// How many blocks of those are flat, on each contact.
    [[nodiscard]] std::vector<int> flat_blocks() const;

    /// For each spike, the reference's largest size within `reach_ms`, over the noise. It is 0 if
    /// there is no reference.
    [[nodiscard]] std::vector<float> references_at(const Batch& batch,
                                                   std::span<const Spike> spikes,
                                                   double reach_ms) const;

    /// Hands each contact's own samples of the batch to `visit`, in pieces and on many threads.
    using RowVisit = std::function<void(int contact, Size first, std::span<const float> values)>;
    void read_rows(const Batch& batch, const RowVisit& visit) const;

    /// Takes a batch from `corrected` to `flattened`.
    void flatten(Batch& batch);

    /// `load` may run beside work on the other side.
    void load(const Batch& batch, int side) const;
    void preprocess(Batch& batch, int side, Step last);

private:
    void put_bytes(const Array& to, std::span<const std::byte> bytes) const;
    void fetch_bytes(const void* from, std::span<std::byte> to) const;
    void high_pass(const Batch& batch, int side);
    void align(Batch& batch);
    void subtract_reference(const Batch& batch);
    void mix(Batch& batch, ContactLists contacts, const float* weights, bool flattens);

    const Model* model_;
    Device* device_;
    Buffers buffers_;
    Size corrected_until_ = -1;
};

/// What a stage does with each batch. Every lane has its own.
using BatchWork = std::function<void(Batch&)>;

/// A stage's memory: what every pass needs for batches of `length`, and its own buffers.
struct PassPlan {
    int length = 0;
    BufferList buffers{};  ///< Those of one lane, and then of the next.
    int lanes = 1;         ///< On each device.
};

BufferList stream_buffers(const Model& model, int length);

/// The longest batches for which `buffers(length)` fit `budget_bytes`, or else the shortest.
/// With `longest`, the pass takes its stretches in order, in one lane.
PassPlan plan_pass(const Model& model, Size budget_bytes,
                   const std::function<BufferList(int length)>& buffers, int longest = max_int32);

/// Samples in a row of a batch of `length`.
int row_length(const Timing& timing, int length);

/// Each stretch goes to one lane, which works through its batches in order.
void run_pass(const Model& model, std::string_view name, const PassPlan& plan,
              std::span<const Interval> stretches, Step last,
              const std::function<BatchWork(Lane&)>& make_work, int most_devices = max_int32);

/// As `run_pass`, shared among the ranks and with checkpoints, whose records start with `name`.
/// `exchange` has what the pass found in some stretches, and the leader ends with all of that.
void run_shared_pass(const Model& model, std::string_view stage, const std::string& name,
                     const PassPlan& plan, std::span<const Interval> stretches, Step last,
                     const std::function<void(Archive&, Range)>& exchange,
                     const std::function<BatchWork(Lane&)>& make_work);

/// Counts a pass's tiles without running it.
void declare_pass(const Model& model, const PassPlan& plan, std::span<const Interval> stretches,
                  int most_devices = max_int32);

/// Visits the stretches of parts that make up samples of the recording, with their first sample.
void for_each_piece(const Recording& recording, Interval samples,
                    const std::function<void(Size first, const Tensor& rows)>& visit);

/// The taps of the filter that whitens in time.
int flattening_taps(const Timing& timing);

}  // namespace anysize::spikes
