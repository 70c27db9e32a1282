// Spikes with their features, and the steps that sort them into clusters.
#pragma once

#include "spikes/model.hpp"

namespace anysize::spikes {

/// A cluster with fewer spikes gives no template.
inline constexpr Size least_members = 15;
/// A group holds at most this many, which bounds the work and memory of learning.
inline constexpr Size most_members = 4096;

struct Member {
    float* features;  ///< [neighbour of the home, basis]
    Size time;
    float shift_um;
};

/// The features of one of a run of members. They lie far apart, so this asks for a later one's.
inline std::span<const float> features_of(std::span<const Member> members, Size i, Size width) {
    constexpr Size ahead = 3;
    constexpr Size line = 16;
    const float* later = members[std::min(i + ahead, std::ssize(members) - 1)].features;
    for (Size d = 0; d < width; d += line) {
        __builtin_prefetch(later + d);
    }
    return {members[i].features, static_cast<std::size_t>(width)};
}

/// Members are in time order.
struct Cluster {
    int home = 0;
    std::vector<Member> members{};

    [[nodiscard]] Size size() const { return std::ssize(members); }
    [[nodiscard]] std::vector<Size> times() const {
        const auto all = std::views::transform(members, &Member::time);
        return {all.begin(), all.end()};
    }
};

/// Combinations of the drift's terms that are orthonormal over some spikes. Those that the spikes
/// cannot tell from the others are 0.
struct Regressors {
    std::vector<DriftTerms> values;                 ///< For each spike.
    std::array<DriftTerms, drift_terms> recipes{};  ///< Each one's weights on the terms.

    Regressors(const Motion& motion, std::span<const Member> members);

    /// Takes out of `series` what they explain.
    void remove_from(std::span<float> series) const;
};

/// A stretch that is in the recording twice gives spikes that are far more alike than noise allows.
/// They are no new evidence, and would each make a cluster. The home's features tell them.
void drop_repeats(Cluster& group);

/// The buffers of `split`, for at most `budget_bytes`, or else the fewest that work.
BufferList split_buffers(const Model& model, Size budget_bytes);

/// Splits all groups, and their parts in turn, wherever a valley of density divides them.
std::vector<Cluster> split(const Model& model, const BufferList& buffers,
                           std::vector<Cluster> groups);

/// Joins similar clusters that no valley divides. It rewrites the features of those that it moves.
std::vector<Cluster> merge(const Model& model, std::vector<Cluster> clusters);

}  // namespace anysize::spikes
