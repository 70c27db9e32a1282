// Lloyd's algorithm over an Assigner. The centres are few, so they are updated on the host.

#include <numeric>
#include <queue>

#include "dense/arrays/integers.hpp"
#include "dense/mining/greedy.hpp"
#include "dense/mining/keys.hpp"
#include "dense/mining/seeding.hpp"
#include "runtime/base/dispatch.hpp"
#include "runtime/checkpoint/journal.hpp"
#include "runtime/system/threads.hpp"

namespace anysize::dense {
namespace {

using namespace mining;

/// The points farthest from their centres, at most `count`, leaving out those that lie on one.
std::vector<Size> farthest_points(Session& session, Assigner& assigner, const Tensor& centres,
                                  Size count) {
    constexpr Size points_per_poll = 1 << 18;
    const Tensor keys =
        session.on_host(Type::float64, {assigner.points().shape[0]}, "each point's distance");
    assigner.pass(centres, {.stage = "Filling empty clusters", .keys = keys});
    std::priority_queue<std::pair<double, Size>> nearest_first;
    for (Size i = 0; i < keys.size(); ++i) {
        const double key = keys.as<double>()[i];
        if (key > 0 && (std::ssize(nearest_first) < count || -key < nearest_first.top().first)) {
            nearest_first.emplace(-key, i);
            if (std::ssize(nearest_first) > count) {
                nearest_first.pop();
            }
        }
        if ((i + 1) % points_per_poll == 0 || i + 1 == keys.size()) {
            drop_pages(session, keys);
            session.monitor().poll();
        }
    }
    std::vector<Size> rows;
    for (; !nearest_first.empty(); nearest_first.pop()) {
        rows.push_back(nearest_first.top().second);
    }
    return rows;
}

/// The mean variance of a feature, from the sums of a pass: that within clusters plus that between.
template <class T>
double mean_variance(const Assigner& assigner, const Tensor& centres) {
    const Size k = centres.shape[0];
    const Size d = centres.shape[1];
    std::vector<double> mean(d);
    double count = 0;
    double squares = 0;
    for (Size c = 0; c < k; ++c) {
        const std::span<const double> sums = assigner.sums(c);
        if (sums[d] == 0) {
            continue;
        }
        const double share = sums[d] / (count + sums[d]);
        squares += sums[d + 1];
        for (Size i = 0; i < d; ++i) {
            const double shift = sums[i] / sums[d];
            const double apart = centres.as<T>()[(c * d) + i] + shift - mean[i];
            squares += (apart * apart * share * count) - (shift * sums[i]);
            mean[i] += apart * share;
        }
        count += sums[d];
    }
    return std::max(squares, 0.0) / count / static_cast<double>(d);
}

/// Moves a centre to the mean of its points, and gives the square of the distance.
template <class T>
double move_centre(std::span<const double> sums, T* centre, Size d) {
    // With the same points, a centre still jitters by the rounding of their sum, and by its own
    // where their mean lies halfway between two numbers. Neither is a move.
    const double jitter = std::numeric_limits<double>::epsilon() * std::sqrt(sums[d] * sums[d + 1]);
    double moved = 0;
    for (Size i = 0; i < d && sums[d] > 0; ++i) {
        const double shift = sums[i] / sums[d];
        const double before = std::exchange(centre[i], static_cast<T>(centre[i] + shift));
        const double step = std::abs(centre[i] - before);
        moved += std::abs(shift) > jitter + (step / 2) ? step * step : 0;
    }
    return moved;
}

/// One iteration. Returns whether the centres have settled. The first finds the points' `variance`.
template <class T>
bool iterate(Session& session, Assigner& assigner, const Tensor& centres, double tolerance,
             std::optional<double>& variance) {
    constexpr Size elements_per_task = 1 << 15;
    const Size k = centres.shape[0];
    const Size d = centres.shape[1];
    assigner.pass(centres, {.stage = "Clustering", .sums = true});
    if (!variance) {
        variance = mean_variance<T>(assigner, centres);
    }
    std::vector<double> moves(k);
    parallel_ranges(k, ceil_div(elements_per_task, d), [&](Size begin, Size end) {
        for (Size c = begin; c < end; ++c) {
            moves[c] = move_centre(assigner.sums(c), centres.as<T>() + (c * d), d);
        }
    });
    std::vector<Size> empty;
    for (Size c = 0; c < k; ++c) {
        if (assigner.sums(c)[d] == 0) {
            empty.push_back(c);
        }
    }
    if (!empty.empty()) {
        const std::vector<Size> rows =
            farthest_points(session, assigner, centres, std::ssize(empty));
        for (std::size_t i = 0; i < rows.size(); ++i) {
            assigner.fetch({&rows[i], 1}, centres.slice(0, empty[i], empty[i] + 1));
        }
        if (!rows.empty()) {
            return false;
        }
    }
    return std::accumulate(moves.begin(), moves.end(), 0.0) <=
           (tolerance > 0 ? tolerance * *variance : 0);
}

Clusters cluster(Session& session, const Tensor& points, Size k, const KMeansOptions& how) {
    const Size n = points.shape[0];
    const Size d = points.shape[1];
    const Type type = working_type(points.type);
    const std::uint64_t seed = how.seed.value_or(0);
    Clusters result{session.new_result(type, {k, d}, "the centres"),
                    session.new_result(Type::int64, {n}, "the labels")};
    const Tensor centres = session.on_host(type, {k, d}, "the centres");
    session.count("points", n);
    session.count("features", d);
    arrays::require_exact_as_float(session, points, "The points");
    if (how.init) {
        arrays::require_exact_as_float(session, *how.init, "The starting centres");
    }

    Journal journal(session, "k-means", [&](Identity& identity) {
        identity.setting("k", k);
        how.init ? identity.unused("seed") : identity.setting("seed", seed);
        identity.setting("iterations", how.iterations);
        identity.setting("tolerance", how.tolerance);
        identity.input("the points", session, points);
        if (how.init) {
            identity.input("the starting centres", session, *how.init);
        } else if (k >= least_pooled_centres) {  // Version 0.1.0 chose other centres.
            identity.revise(2);
            identity.input("the start", [](Archive& /*archive*/) {});
        }
    });
    bool settled = false;
    const Exchange state = [&](Archive& archive) {
        archive(result.iterations, settled);
        archive.tensor(session, centres);
    };
    session.expect_state(centres.bytes());
    const bool starts = !journal.restore("centres", state);
    const bool samples = !how.init && !are_few(points, k);
    if (starts && how.init) {
        copy(session, *how.init, centres);
        require_usable_rows(centres, "init");
    } else if (starts && !samples) {
        seed_from_all(session, points, seed, centres);
    }
    Assigner assigner(session, points, samples ? candidates_per_round(k) : k,
                      samples ? screen_buffers(type, most_candidates(k), d) : BufferList());
    if (starts && samples) {
        seed_from_sample(session, assigner, seed, centres);
    }
    if (session.planning()) {
        return result;
    }
    std::optional<double> variance;
    while (true) {
        journal.peers().broadcast(0, state);
        journal.save_if_due("centres", state);
        if (settled || result.iterations >= how.iterations) {
            break;
        }
        settled = with_real(type, [&]<class T>() {
            return iterate<T>(session, assigner, centres, how.tolerance, variance);
        });
        ++result.iterations;
    }
    assigner.pass(centres, {.stage = "Labelling", .labels = result.labels, .sums = true});
    for (Size c = 0; c < k; ++c) {
        result.inertia += assigner.sums(c).back();
    }
    session.count("iterations", result.iterations);
    copy(session, centres, result.centers);
    return result;
}

}  // namespace

Outcome<Clusters> kmeans(const Tensor& points, Size k, const KMeansOptions& how,
                         const Output& output, const Options& options) {
    check_points(points, "The array of points");
    check_clustering(points.shape, k, how, output);
    return run("This clustering", {points, how.init.value_or(points)}, output, options,
               [&](Session& session) { return cluster(session, points, k, how); });
}

}  // namespace anysize::dense
