// Clusters of different groups may be one unit. Two that look alike are aligned in time, and their
// spikes are projected on the line between their means. Without a valley there, they are joined.
#include "runtime/system/threads.hpp"
#include "spikes/store.hpp"
#include "spikes/templates.hpp"
#include "spikes/trains.hpp"
#include "spikes/valley.hpp"

namespace anysize::spikes {
namespace {

constexpr float least_cosine = 0.7F;
constexpr Size most_tested = 600;  ///< Spikes of a cluster.
constexpr int most_rounds = 12;

struct Summary {
    Waveform mean;
    std::vector<float> scatters;  ///< The mean squared distance from it, on each neighbour.
};

Summary summarise(const Model& model, const Cluster& cluster) {
    const Size width = model.feature_count();
    Summary summary{{cluster.home, std::vector<float>(width)},
                    std::vector<float>(model.near.width())};
    std::vector<float> squares(width);
    const float share = 1 / static_cast<float>(cluster.size());
    for (Size i = 0; i < cluster.size(); ++i) {
        const std::span<const float> features = features_of(cluster.members, i, width);
        add_scaled(summary.mean.values, share, features);
        add_squares(squares, share, features);
    }
    for (Size d = 0; d < width; ++d) {
        summary.scatters[d / basis_size] +=
            squares[d] - (summary.mean.values[d] * summary.mean.values[d]);
    }
    return summary;
}

BasisMap transposed(BasisMap map) {
    for (int p = 0; p < basis_size; ++p) {
        for (int q = 0; q < p; ++q) {
            std::swap(map[p][q], map[q][p]);
        }
    }
    return map;
}

struct Side {
    const Cluster* cluster;
    const Summary* summary;
};

/// `delay` aligns `small` with `large`.
bool are_apart(const Model& model, Side large, Side small, float delay) {
    const std::vector<int> places = model.near.match(large.cluster->home, small.cluster->home);
    const BasisMap forth = model.basis.delay(delay);
    const BasisMap back = transposed(forth);
    // The axis in each one's own frame. A spike has drawn its own mean towards itself, by the bias.
    std::array<std::vector<float>, 2> axes;
    axes.fill(std::vector<float>(model.feature_count()));
    std::array<float, 2> biases{};
    for (int n = 0; n < model.near.width(); ++n) {
        if (places[n] >= 0) {
            const auto axis = std::span(axes[0]).subspan(Size{n} * basis_size, basis_size);
            apply(forth, small.summary->mean.on(places[n]), axis);
            add_scaled(axis, -1, large.summary->mean.on(n));
            apply(back, axis, std::span(axes[1]).subspan(Size{places[n]} * basis_size));
            biases[0] -= large.summary->scatters[n] / large.cluster->size();
            biases[1] += small.summary->scatters[places[n]] / small.cluster->size();
        }
    }
    std::vector<Member> tested;
    std::vector<float> along;
    std::array<Size, 2> counts{};
    for (int side = 0; side < 2; ++side) {
        const Cluster& cluster = *(side == 0 ? large : small).cluster;
        counts[side] = std::min(cluster.size(), most_tested);
        for (Size i = 0; i < counts[side]; ++i) {
            tested.push_back(cluster.members[i * cluster.size() / counts[side]]);
        }
    }
    for (Size i = 0; i < std::ssize(tested); ++i) {
        const int side = i < counts[0] ? 0 : 1;
        along.push_back(dot(axes[side], features_of(tested, i, model.feature_count())) -
                        biases[side]);
    }
    Regressors(model.motion, tested).remove_from(along);
    return find_valley(std::span(along).first(counts[0]), std::span(along).last(counts[1]),
                       [&] {
                           return are_two_neurons(model.timing, large.cluster->times(),
                                                  small.cluster->times());
                       })
        .has_value();
}

/// Contacts that `small` has no features for get the mean of `large`.
void absorb(const Model& model, Cluster& large, const Waveform& mean, Cluster& small, float delay) {
    const std::vector<int> places = model.near.match(large.home, small.home);
    const BasisMap map = model.basis.delay(delay);
    for (const Member& member : small.members) {
        std::vector<float> moved = mean.values;
        for (int n = 0; n < model.near.width(); ++n) {
            if (places[n] >= 0) {
                apply(map, {member.features + (Size{places[n]} * basis_size), basis_size},
                      std::span(moved).subspan(Size{n} * basis_size));
            }
        }
        std::ranges::copy(moved, member.features);
    }
    std::vector<Member> both(large.size() + small.size());
    std::ranges::merge(large.members, small.members, both.begin(), {}, &Member::time,
                       &Member::time);
    large.members = std::move(both);
    small.members.clear();
}

struct Candidate {
    int large;
    int small;
    Likeness likeness{};
    bool joins = false;
};

}  // namespace

void drop_repeats(Cluster& group) {
    constexpr float widest_gap = 0.15F;
    constexpr float squared_distance = 0.3F;
    std::vector<std::pair<std::array<float, basis_size>, Size>> points(group.size());
    for (Size i = 0; i < group.size(); ++i) {
        std::copy_n(group.members[i].features, basis_size, points[i].first.begin());
        points[i].second = i;
    }
    std::ranges::sort(points, {}, [](const auto& point) { return point.first[0]; });
    for (auto a = points.begin(); a != points.end(); ++a) {
        for (auto b = a + 1; b != points.end() && b->first[0] - a->first[0] < widest_gap; ++b) {
            if (std::abs(b->first[1] - a->first[1]) < widest_gap &&
                std::transform_reduce(
                    a->first.begin(), a->first.end(), b->first.begin(), 0.0F, std::plus(),
                    [](float x, float y) { return (x - y) * (x - y); }) < squared_distance) {
                group.members[std::max(a->second, b->second)].features = nullptr;
            }
        }
    }
    std::erase_if(group.members, [](const Member& member) { return member.features == nullptr; });
}

std::vector<Cluster> merge(const Model& model, std::vector<Cluster> clusters) {
    std::vector<Summary> summaries(clusters.size());
    std::vector<char> changed(clusters.size(), 1);
    std::vector<int> homes(clusters.size());
    std::ranges::transform(clusters, homes.begin(), &Cluster::home);
    const std::vector<std::pair<int, int>> pairs = pairs_within(model.near.neighbours, homes);
    PageBudget pages(*model.session);
    for (int round = 0; round < most_rounds && std::ranges::count(changed, 1) > 0; ++round) {
        parallel_ranges(std::ssize(clusters), 1, [&](Size i, Size /*end*/) {
            if (changed[i] != 0 && clusters[i].size() > 0) {
                summaries[i] = summarise(model, clusters[i]);
                pages.touch(clusters[i].size() * scattered_page_bytes);
            }
        });
        std::vector<Candidate> candidates;
        for (const auto& [a, b] : pairs) {
            if ((changed[a] | changed[b]) != 0 && clusters[a].size() > 0 &&
                clusters[b].size() > 0) {
                candidates.push_back(clusters[a].size() >= clusters[b].size() ? Candidate{a, b}
                                                                              : Candidate{b, a});
            }
        }
        parallel_ranges(std::ssize(candidates), 8, [&](Size begin, Size end) {
            model.session->monitor().poll();
            for (Candidate& pair : std::span(candidates).subspan(begin, end - begin)) {
                const Side large{&clusters[pair.large], &summaries[pair.large]};
                const Side small{&clusters[pair.small], &summaries[pair.small]};
                pair.likeness = compare(model, large.summary->mean, small.summary->mean);
                if (pair.likeness.cosine > least_cosine) {
                    pair.joins = !are_apart(model, large, small, pair.likeness.delay);
                    pages.touch(2 * most_tested * scattered_page_bytes);
                }
            }
        });
        std::erase_if(candidates, [](const Candidate& pair) { return !pair.joins; });
        std::ranges::stable_sort(candidates, std::greater(),
                                 [](const Candidate& pair) { return pair.likeness.cosine; });
        // A cluster changes once in a round, and is then tested afresh.
        std::ranges::fill(changed, 0);
        std::vector<Candidate> chosen;
        for (const Candidate& pair : candidates) {
            if ((changed[pair.large] | changed[pair.small]) == 0) {
                changed[pair.large] = changed[pair.small] = 1;
                chosen.push_back(pair);
            }
        }
        parallel_ranges(std::ssize(chosen), 1, [&](Size i, Size /*end*/) {
            const Candidate& pair = chosen[i];
            pages.touch(clusters[pair.small].size() * scattered_page_bytes);
            absorb(model, clusters[pair.large], summaries[pair.large].mean, clusters[pair.small],
                   pair.likeness.delay);
        });
    }
    std::erase_if(clusters, [](const Cluster& cluster) { return cluster.members.empty(); });
    return clusters;
}

}  // namespace anysize::spikes
