// Takes from each contact what all of them share.
#pragma once

#include "spikes/kernels/common.hpp"

namespace anysize::spikes {

/// Subtracts the mean or the median of some contacts from each of them. The median is within a
/// standard deviation of the mean, and bisection narrows that before it takes the middle values.
struct SubtractReference {
    static constexpr int threads = 128;  ///< And the samples of a task.
    static constexpr int bisections = 11;

    Plane rows;
    const int* contacts;
    int count;
    bool median;
    float* reference;  ///< Gets it for each sample.
    float* variances;  ///< If set, it gets the mean squares around that, and nothing is subtracted.

    template <class Team>
    ANYSIZE_TEAM_CODE void operator()(const Team& team, Size task) const {
        constexpr int pack = pack_of<Team>(1, 4);
        const int begin = static_cast<int>(task) * threads;
        for (int t = begin + team.rank(); t < begin + threads;
             t += Team::size * Team::width * pack) {
            using Vector = VectorOf<Team>;
            Vector centres[pack]{};
            Vector squares[pack]{};
            each<Team, pack>(t, [&](int i, const Vector& x) {
                centres[i] += x;
                squares[i] += x * x;
            });
            for (Vector& centre : centres) {
                centre /= static_cast<float>(count);
            }
            if (median) {
                move_to_medians<Team>(t, centres, squares);
            }
            for (int i = 0; i < pack; ++i) {
                Team::store(reference + t + (Size{i} * Team::width), centres[i]);
            }
            if (variances != nullptr) {
                store_variances<Team>(t, centres);
                continue;
            }
            for (int n = 0; n < count; ++n) {
                ANYSIZE_UNROLL
                for (int i = 0; i < pack; ++i) {
                    float* place = rows[contacts[n]] + t + (Size{i} * Team::width);
                    Team::store(place, Team::load(place) - centres[i]);
                }
            }
        }
    }

private:
    template <class Team, int Pack, class Visit>
    ANYSIZE_TEAM_CODE void each(int t, const Visit& visit) const {
#ifdef __CUDACC__
#pragma unroll 16
#endif
        for (int n = 0; n < count; ++n) {
            ANYSIZE_UNROLL
            for (int i = 0; i < Pack; ++i) {
                visit(i, Team::load(rows[contacts[n]] + t + (Size{i} * Team::width)));
            }
        }
    }

    template <class Team, class Vector, int Pack>
    ANYSIZE_TEAM_CODE void store_variances(int t, const Vector (&centres)[Pack]) const {
        Vector squares[Pack]{};
        each<Team, Pack>(
            t, [&](int i, const Vector& x) { squares[i] += (x - centres[i]) * (x - centres[i]); });
        for (int i = 0; i < Pack; ++i) {
            Team::store(variances + t + (Size{i} * Team::width),
                        squares[i] / static_cast<float>(count));
        }
    }

    /// From the means, given the sums of squares. Keeps each cut at or above the lower of the
    /// middle values.
    template <class Team, class Vector, int Pack>
    ANYSIZE_TEAM_CODE void move_to_medians(int t, Vector (&cuts)[Pack],
                                           const Vector (&squares)[Pack]) const {
        const Vector zero{};
        const Vector far = zero + 1e30F;
        const float half = static_cast<float>(count) / 2;
        Vector steps[Pack];
        Vector at_cuts[Pack];
        Vector lows[Pack];
        Vector highs[Pack];
        for (int i = 0; i < Pack; ++i) {
            const Vector square = squares[i] / static_cast<float>(count);
            // The slack covers the rounding of the variance.
            const Vector variance = square - (cuts[i] * cuts[i]) + (1e-4F * square);
            steps[i] = gathered<Team>([&](int j) { return sqrtf(Team::element(variance, j)); });
            cuts[i] += steps[i];
            at_cuts[i] = zero + static_cast<float>(count);
            lows[i] = -far;
            highs[i] = far;
        }
        for (int round = 0; round < bisections; ++round) {
            Vector below[Pack]{};
            each<Team, Pack>(t, [&](int i, const Vector& x) {
                below[i] += x <= cuts[i] - steps[i] ? zero + 1.0F : zero;
            });
            ANYSIZE_UNROLL
            for (int i = 0; i < Pack; ++i) {
                cuts[i] = below[i] >= half ? cuts[i] - steps[i] : cuts[i];
                at_cuts[i] = below[i] >= half ? below[i] : at_cuts[i];
                steps[i] /= 2.0F;
            }
        }
        each<Team, Pack>(t, [&](int i, const Vector& x) {
            const Vector under = x <= cuts[i] ? x : -far;
            const Vector over = x <= cuts[i] ? far : x;
            lows[i] = lows[i] > under ? lows[i] : under;
            highs[i] = highs[i] < over ? highs[i] : over;
        });
        for (int i = 0; i < Pack; ++i) {
            cuts[i] = at_cuts[i] == half ? (lows[i] + highs[i]) / 2.0F : lows[i];
        }
    }
};

/// Spikes that come together move a small probe's median, and not by the sum of what each does, so
/// no templates add up to what it leaves. This subtracts it only as far as it is an artefact:
/// louder than usual, and than the differences between the contacts can account for.
struct SubtractArtefacts {
    static constexpr int threads = SubtractReference::threads;
    static constexpr float least_loudness = 3;  ///< The median's energy, over its usual one.
    static constexpr float most_moved = 2;      ///< Its energy from spikes, over their variance.

    Plane rows;
    const int* contacts;
    int count;
    const float* medians;
    const float* variances;
    SharedNoise usual;
    int reach;  ///< Energies are means over this many samples on each side.

    template <class Team>
    ANYSIZE_TEAM_CODE void operator()(const Team& team, Size task) const {
        using Vector = VectorOf<Team>;
        const int begin = static_cast<int>(task) * threads;
        for (int t = begin + team.rank(); t < begin + threads; t += Team::size * Team::width) {
            const int middle = lesser(greater(t, reach), rows.length - reach - Team::width);
            Vector energy{};
            Vector variance{};
            for (int s = middle - reach; s <= middle + reach; ++s) {
                energy += Team::load(medians + s) * Team::load(medians + s);
                variance += Team::load(variances + s);
            }
            const auto samples = static_cast<float>((2 * reach) + 1);
            const Vector excess = variance - (samples * usual.variance);
            const Vector limit = (least_loudness * samples * usual.energy) +
                                 (most_moved * (excess > 0.0F ? excess : Vector{}));
            const Vector left = energy > limit ? limit / energy : Vector{} + 1.0F;
            const Vector artefact = (1.0F - (left * left)) * Team::load(medians + t);
            for (int n = 0; n < count; ++n) {
                Team::store(rows[contacts[n]] + t, Team::load(rows[contacts[n]] + t) - artefact);
            }
        }
    }
};

}  // namespace anysize::spikes
