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
    float fill;       ///< The factor on its template.
    float reference;  ///< The largest around its time, over the noise.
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

    struct Blanks {
        Size flat = 0;
        Size artifacts = 0;
        Size excluded = 0;
    };

    struct Epoch {
        std::vector<Run> runs;
        Blanks blanks;
        std::vector<int> flat_blocks;  ///< On each contact. Empty if there are none.
    };

    void save_preprocessed(const Lane& lane, const Batch& batch) const;
    void count_blanks(const Lane& lane, const Batch& batch);
    Run describe(const Lane& lane, const Batch& batch, Matcher& matcher);
    void exchange(Archive& archive, Range epochs);

    const Model* model_;
    Store store_;
    std::vector<Epoch> epochs_;
};

}  // namespace anysize::spikes
