// The products of a residual with each template, kept up to date as spikes are taken from it.
//
// Templates share a basis in time, whose correlations are a fixed table. The overlap of two
// templates then follows from a 3 x 3 product of footprints, so none is stored.
#pragma once

#include "spikes/kernels/detect.hpp"

// Offsets within a planned tile fit 32 bits.
// NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result)
namespace anysize::spikes {

/// A spike is between these multiples of its template. Templates do not pile up on an artefact.
inline constexpr float least_amplitude = 0.55F;
inline constexpr float most_amplitude = 3;
/// One over the variance of amplitudes around 1.
inline constexpr float amplitude_prior = 25;

/// Templates of a part of the probe, with those of one home next to each other.
struct BandView {
    int count;
    int own;  ///< The rest only compete, and are found with the next band.
    const int* homes;
    const int* firsts;  ///< For each place along the probe, and its end: the templates before it.
    const float* footprints;  ///< [template, neighbour of its home, rank]
    const float* waveforms;   ///< [template, rank, basis]
    const float* energies;    ///< Squared norms.
};

struct Scores {
    static constexpr int threads = 256;  ///< With more, each has too few registers.
    static constexpr int lag_step = 128;
    static constexpr int terms = template_rank * basis_size;
    /// A change of a score by less than this, in standard deviations, is not worth making.
    static constexpr float negligible = 0.15F;

    Plane rows;
    BandView band;
    ContactLists neighbours;
    /// The begins and ends of runs of places, whose neighbours include some of a contact's own.
    ContactLists rivals;
    const float* correlations;  ///< [shift, basis, basis, lag]
    int contacts;
    int lags;  ///< A multiple of `lag_step`, and half a segment. Lag 0 is in the middle.
    float least_gain;

    /// A stretch of time that one team owns. Its begin and its length are multiples of 32.
    struct Segment {
        int begin;
        int length;
        /// [step of lags, rank, basis, lag]: a spike's waveforms against the basis.
        float* lagged;
        float* footprint;  ///< [contact, rank]: zero but for that spike's.
        float* gains;      ///< Each template's best in the segment,
        float* times;      ///< and where it is, from `begin`.
    };

    [[nodiscard]] ANYSIZE_HOST_DEVICE static Size workspace_floats(int contacts, int templates,
                                                                   int lags) {
        return (Size{terms} * lags) + (Size{contacts} * template_rank) + (Size{2} * templates);
    }

    /// What not every card has room for is in the workspace.
    [[nodiscard]] ANYSIZE_HOST_DEVICE int shared_floats() const {
        return weight_floats + shared_lagged() + shared_footprint();
    }

    /// Finds each template's best match.
    template <class Team>
    ANYSIZE_TEAM_CODE Segment open(const Team& team, int begin, int length,
                                   float* workspace) const {
        float* shared = team.shared + weight_floats;
        float* gains = workspace + (terms * lags) + (contacts * template_rank);
        const Segment segment{
            begin,
            length,
            shared_lagged() > 0 ? shared : workspace,
            shared_footprint() > 0 ? shared + shared_lagged() : workspace + (terms * lags),
            gains,
            gains + band.count};
        for (int i = team.rank(); i < contacts * template_rank; i += Team::size) {
            segment.footprint[i] = 0;
        }
        for (int k = team.group() * crew<Team>; k < band.count; k += Team::groups * crew<Team>) {
            const int own = k + (team.lane() / part<Team>);
            search(team, segment, lesser(own, band.count - 1), own < band.count);
        }
        team.sync();
        return segment;
    }

    [[nodiscard]] ANYSIZE_TEAM_CODE Summit summit(int k, int time) const {
        return {rows[k][time - 1], rows[k][time], rows[k][time + 1]};
    }

    [[nodiscard]] ANYSIZE_TEAM_CODE const float* footprint_of(int k) const {
        return band.footprints + (Size{k} * neighbours.width * template_rank);
    }

    /// Adds `factor` times the spike's template to what the scores describe.
    template <class Team>
    ANYSIZE_TEAM_CODE void add(const Team& team, const Segment& segment, const Spike& spike,
                               float factor) const {
        spread(team, segment, spike, factor);
        lay_out(team, segment, spike);
        team.sync();
        const int* runs = rivals[spike.contact];
        // The groups take turns throughout, since few homes have as many templates as each other.
        for (int r = 0, turn = team.group(); r < rivals.width && runs[r] >= 0; r += 2) {
            const int end = band.firsts[runs[r + 1]];
            int k = band.firsts[runs[r]] + (turn * crew<Team>);
            for (; k < end; k += Team::groups * crew<Team>) {
                add_to_crew(team, segment, k, end, spike.time);
            }
            turn = (k - end) / crew<Team>;
        }
        team.sync();
        spread(team, segment, spike, 0);
        team.sync();
    }

private:
    /// A group takes this many templates at once, each with a part of its lanes. On a GPU they
    /// share the reads of `lagged`, and the waits for memory.
    static constexpr int gpu_crew = 4;
    template <class Team>
    static constexpr int crew = Team::on_gpu ? gpu_crew : 1;
    template <class Team>
    static constexpr int part = Team::lanes / crew<Team>;

    static constexpr int weight_floats = threads / 32 * gpu_crew * terms;
    static constexpr int most_shared_floats = 12'000;

    [[nodiscard]] ANYSIZE_HOST_DEVICE int shared_lagged() const {
        return weight_floats + (terms * lags) <= most_shared_floats ? terms * lags : 0;
    }
    [[nodiscard]] ANYSIZE_HOST_DEVICE int shared_footprint() const {
        const int floats = contacts * template_rank;
        return weight_floats + shared_lagged() + floats <= most_shared_floats ? floats : 0;
    }

    /// By a part of a group: a row's highest score, or 0, and where it first is if it passes
    /// `least`.
    template <class Team>
    ANYSIZE_TEAM_CODE static Best highest(const Team& team, const float* row, int length,
                                          [[maybe_unused]] float least) {
        Best best{};
#ifdef __CUDACC__
#pragma unroll 5
        for (int t = 4 * (team.lane() % part<Team>); t < length; t += 4 * part<Team>) {
            const float4 four = *reinterpret_cast<const float4*>(row + t);
            const float values[]{four.x, four.y, four.z, four.w};
            ANYSIZE_UNROLL
            for (int i = 0; i < 4; ++i) {
                best = values[i] > best.value ? Best{values[i], t + i} : best;
            }
        }
        const float top = cuda::warp_max(best.value, part<Team>);
        return {top, cuda::warp_min(best.value < top ? length : best.index, part<Team>)};
#else
        VectorOf<Team> tops[2]{};
        for (int t = team.lane(); t < length; t += 2 * Team::width) {
            for (int i = 0; i < 2; ++i) {
                const auto value = Team::load(row + t + (i * Team::width));
                tops[i] = tops[i] > value ? tops[i] : value;
            }
        }
        for (int i = 0; i < 2 * Team::width; ++i) {
            best.value = greater(best.value, Team::element(tops[i % 2], i / 2));
        }
        if (best.value > least) {
            best.index = length;
            for (int t = 0; t < length; ++t) {
                best.index = lesser(best.index, row[t] == best.value ? t : length);
            }
        }
        return best;
#endif
    }

    /// By all of a group, with a template for each part: the fall in energy, less the prior's
    /// penalty, at its highest score.
    template <class Team>
    ANYSIZE_TEAM_CODE void search(const Team& team, const Segment& segment, int k,
                                  bool is_wanted) const {
        const float energy = band.energies[k];
        // No gain passes the summit's square over the energy, and no summit is far above its top.
        const float least = greater(least_amplitude * energy, sqrtf(least_gain * energy / 2));
        const auto [top, time] =
            highest(team, rows[k] + segment.begin, is_wanted ? segment.length : 0, least);
        if (is_wanted && team.lane() % part<Team> == 0) {
            float gain = 0;
            if (top > least && top < most_amplitude * energy) {
                const float pulled = summit(k, segment.begin + time).value + amplitude_prior;
                gain = (pulled * pulled / (energy + amplitude_prior)) - amplitude_prior;
            }
            segment.gains[k] = gain;
            segment.times[k] = static_cast<float>(time);
        }
    }

    template <class Team>
    ANYSIZE_TEAM_CODE void lay_out(const Team& team, const Segment& segment,
                                   const Spike& spike) const {
        constexpr int run = basis_size * lag_step;
        constexpr int pack = pack_of<Team>(run / threads, 4);
        constexpr int step = Team::size * Team::width;
        const float* waveforms = band.waveforms + (Size{spike.source} * terms);
        const int row = basis_size * lags;
        for (int lag = 0; lag < lags; lag += lag_step) {
            const float* table = correlations + (Size{spike.shift} * basis_size * row) + lag;
            for (int at = team.rank(); at < run; at += step * pack) {
                const float* from = table + (at / lag_step * lags) + (at % lag_step);
                VectorOf<Team> sums[template_rank][pack]{};
                for (int p = 0; p < basis_size; ++p) {
                    ANYSIZE_UNROLL
                    for (int i = 0; i < template_rank * pack; ++i) {
                        const int ahead = i % pack * step;
                        sums[i / pack][i % pack] +=
                            waveforms[(i / pack * basis_size) + p] *
                            Team::load(from + (p * row) + (ahead / lag_step * lags) +
                                       (ahead % lag_step));
                    }
                }
                ANYSIZE_UNROLL
                for (int i = 0; i < template_rank * pack; ++i) {
                    Team::store(
                        segment.lagged + (lag * terms) + (i / pack * run) + at + (i % pack * step),
                        sums[i / pack][i % pack]);
                }
            }
        }
    }

    template <class Team>
    ANYSIZE_TEAM_CODE void spread(const Team& team, const Segment& segment, const Spike& spike,
                                  float factor) const {
        for (int i = team.rank(); i < neighbours.width * template_rank; i += Team::size) {
            if (const int contact = neighbours[spike.contact][i / template_rank]; contact >= 0) {
                segment.footprint[(contact * template_rank) + (i % template_rank)] =
                    factor * footprint_of(spike.source)[i];
            }
        }
    }

    /// By a part of a group. Gives whether the spread spike matters to template `k`, and then its
    /// factor on each row of `lagged`, a crew apart.
    template <class Team>
    ANYSIZE_TEAM_CODE bool weigh(const Team& team, const Segment& segment, int k,
                                 float* weights) const {
        const int first = team.lane() % part<Team>;
        const int* list = neighbours[band.homes[k]];
        float overlap[template_rank][template_rank]{};
#ifdef __CUDACC__
#pragma unroll 3
#endif
        for (int n = first; n < neighbours.width; n += part<Team>) {
            const float* theirs = segment.footprint + (greater(list[n], 0) * template_rank);
            for (int r = 0; r < template_rank; ++r) {
                for (int s = 0; s < template_rank; ++s) {
                    overlap[r][s] += theirs[r] * footprint_of(k)[(n * template_rank) + s];
                }
            }
        }
        float size = 0;
        for (auto& row : overlap) {
            for (float& value : row) {
                value = team.group_sum(value, part<Team>);
                size += value * value;
            }
        }
        if (size < negligible * negligible * band.energies[k]) {
            return false;
        }
        const float* waveforms = band.waveforms + (Size{k} * terms);
        for (int q = first; q < basis_size; q += part<Team>) {
            for (int r = 0; r < template_rank; ++r) {
                float weight = 0;
                for (int s = 0; s < template_rank; ++s) {
                    weight += overlap[r][s] * waveforms[(s * basis_size) + q];
                }
                weights[((r * basis_size) + q) * crew<Team>] = weight;
            }
        }
        return true;
    }

    /// By a group, for the templates from `first`.
    template <class Team>
    ANYSIZE_TEAM_CODE void add_to_crew(const Team& team, const Segment& segment, int first, int end,
                                       int time) const {
        const int member = team.lane() / part<Team>;
        const int k = lesser(first + member, end - 1);
        float* weights = team.shared + (team.group() * crew<Team> * terms);
        const bool matters = weigh(team, segment, k, weights + member) && first + member < end;
        const unsigned lanes = team.group_ballot(matters);
        if (lanes == 0) {
            return;
        }
#ifdef __CUDACC__
        for (int t = 32 * (team.lane() % part<Team>); matters && t < segment.length + 32;
             t += 32 * part<Team>) {
            asm volatile("prefetch.global.L2 [%0];" ::"l"(rows[k] + segment.begin + t));
        }
#endif
        team.sync_group();
        // The first address lets a GPU's compiler see that the memory is shared.
        if (shared_lagged() > 0) {
            add_lagged(team, team.shared + weight_floats, weights, lanes, rows[first] + time);
        } else {
            add_lagged(team, segment.lagged, weights, lanes, rows[first] + time);
        }
        team.sync_group();
        search(team, segment, k, matters);
    }

    /// By a group, around `centre` and in the next rows, if their parts are among `lanes`.
    template <class Team>
    ANYSIZE_TEAM_CODE void add_lagged(const Team& team, const float* lagged, const float* weights,
                                      unsigned lanes, float* centre) const {
        constexpr int pack = pack_of<Team>(lag_step / 32, 8);
        constexpr int step = Team::lanes * Team::width;
        struct alignas(sizeof(float) * crew<Team>) Weights {
            float values[crew<Team>];
        };
        for (int lag = team.lane(); lag < lags; lag += step * pack) {
            const float* from = lagged + (lag / lag_step * lag_step * terms) + (lag % lag_step);
            VectorOf<Team> sums[crew<Team>][pack]{};
#ifdef __CUDACC__
#pragma unroll 4
#endif
            for (int term = 0; term < terms; ++term) {
                const Weights each = reinterpret_cast<const Weights*>(weights)[term];
                ANYSIZE_UNROLL
                for (int i = 0; i < crew<Team> * pack; ++i) {
                    sums[i / pack][i % pack] +=
                        each.values[i / pack] *
                        Team::load(from + (term * lag_step) + (i % pack * step));
                }
            }
            // All are read before any is written, so that a GPU waits once.
            ANYSIZE_UNROLL
            for (int writes = 0; writes < 2; ++writes) {
                ANYSIZE_UNROLL
                for (int i = 0; i < crew<Team> * pack; ++i) {
                    float* place = centre + (Size{i / pack} * rows.length) + lag - (lags / 2) +
                                   (i % pack * step);
                    auto& sum = sums[i / pack][i % pack];
                    if (((lanes >> (i / pack * part<Team>)) & 1U) != 0) {
                        writes != 0 ? Team::store(place, sum) : void(sum += Team::load(place));
                    }
                }
            }
        }
    }
};

}  // namespace anysize::spikes
// NOLINTEND(bugprone-implicit-widening-of-multiplication-result)
