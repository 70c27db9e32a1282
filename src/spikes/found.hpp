// The last pass, which matches the whole recording, and the spikes that it finds.
#pragma once

#include "spikes/matcher.hpp"
#include "spikes/store.hpp"

namespace anysize::spikes {

/// Phy's features.
inline constexpr int phy_contacts = 10;
inline constexpr int phy_shapes = 6;

struct FoundSpike {
    Size time;
    int source;
    float amplitude;
    float x_um;
    float y_um;
};

class Found {
public:
    Found(const Model& model, const MatchPlan& plan, std::span<const Template> templates);

    /// In time order. The features are [nearest contacts of the template's home, phy_shapes].
    void for_each(const std::function<void(const FoundSpike&, const float* features)>& visit) const;

    [[nodiscard]] int contacts() const { return std::min(phy_contacts, model_->near.width()); }
    void report_blanks(Sorting& sorting) const;

private:
    struct Run {
        std::span<FoundSpike> spikes;
        std::span<float> features;
    };

    void save_preprocessed(const Lane& lane, const Batch& batch) const;
    void count_blanks(const Lane& lane, const Batch& batch);
    Run describe(const Lane& lane, const Batch& batch, Matcher& matcher,
                 std::span<const Template> templates);

    const Model* model_;
    Store store_;
    std::vector<std::vector<Run>> epochs_;
    std::vector<std::atomic<Size>> flat_on_contacts_;
    std::atomic<Size> flat_ = 0;
    std::atomic<Size> artifacts_ = 0;
    std::atomic<Size> excluded_ = 0;
};

}  // namespace anysize::spikes
