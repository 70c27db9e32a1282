// Filters of low rank in space and time: each output row mixes a few contacts into `Rank` signals,
// correlates each with a waveform, and sums them. That whitens, corrects drift, and scores
// templates.
#pragma once

#include "spikes/kernels/common.hpp"

// Offsets within a planned tile fit 32 bits.
// NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result)
namespace anysize::spikes {

template <int Rank>
struct Filter {
    static constexpr int threads = 256;
    static constexpr int chunk = 1024;  ///< Samples that a task mixes. No row is shorter.
    static constexpr int tap_step = 4;

    Plane in;
    Plane out;  ///< Zero where the taps would pass an end.
    int rows;
    ContactLists contacts;
    const int* lists;      ///< Each row's list of contacts, or null for the one of its own number.
    const float* weights;  ///< [row, contact of its list, rank]
    const float* taps;     ///< [row, rank, tap]
    int taps_per_row;      ///< 0 if all rows have the same.
    int tap_count;         ///< A multiple of `tap_step`, and less than `chunk`.
    int centre;            ///< The tap that meets the output's own sample.

    [[nodiscard]] ANYSIZE_HOST_DEVICE int span() const { return chunk - tap_count; }
    [[nodiscard]] Size tasks() const { return rows * ceil_div(in.length - tap_count, span()); }
    [[nodiscard]] Size shared_floats() const { return Size{Rank} * (pitch + tap_count); }

    template <class Team>
    ANYSIZE_TEAM_CODE void operator()(const Team& team, Size task) const {
        const int row = static_cast<int>(task % rows);
        const int nominal = static_cast<int>(task / rows) * span();
        const int start = lesser(nominal, in.length - chunk);
        float* own_taps = team.shared + (Rank * pitch);
        for (int i = team.rank(); i < Rank * tap_count; i += Team::size) {
            own_taps[i] = taps[(Size{row} * taps_per_row) + i];
        }
        mix(team, row, start);
        team.sync();
        correlate(team, own_taps, out[row] + start + centre, nominal - start);
        for (int t = team.rank(); t < centre && nominal == 0; t += Team::size) {
            out[row][t] = 0;
        }
        for (int t = team.rank(); t < tap_count - centre && start + chunk == in.length;
             t += Team::size) {
            out[row][in.length - 1 - t] = 0;
        }
    }

private:
    /// A pack that starts within the span may read past the chunk, for outputs that it drops.
    static constexpr int pitch = chunk + 64;

    template <class Team>
    ANYSIZE_TEAM_CODE void mix(const Team& team, int row, int start) const {
        constexpr int pack = pack_of<Team>(chunk / threads, Rank == 1 ? 8 : 4);
        constexpr int step = Team::size * Team::width;
        const int* list = contacts[lists != nullptr ? lists[row] : row];
        const float* own = weights + (Size{row} * contacts.width * Rank);
        for (int t = team.rank(); t < chunk; t += step * pack) {
            VectorOf<Team> sums[Rank][pack]{};
#ifdef __CUDACC__
#pragma unroll 4
#endif
            for (int n = 0; n < contacts.width; ++n) {
                // Padding has no weight.
                const float* source = in[greater(list[n], 0)] + start + t;
                ANYSIZE_UNROLL
                for (int i = 0; i < pack; ++i) {
                    const auto value = Team::load(source + (Size{i} * step));
                    ANYSIZE_UNROLL
                    for (int r = 0; r < Rank; ++r) {
                        sums[r][i] += own[(n * Rank) + r] * value;
                    }
                }
            }
            ANYSIZE_UNROLL
            for (int i = 0; i < Rank * pack; ++i) {
                Team::store(team.shared + (i / pack * pitch) + t + (i % pack * step),
                            sums[i / pack][i % pack]);
            }
        }
    }

    template <class Team>
    ANYSIZE_TEAM_CODE void correlate(const Team& team, const float* own_taps, float* target,
                                     int first) const {
        constexpr int pack = pack_of<Team>(chunk / threads, 8);
        constexpr int count = pack * Team::width;
        for (int t = team.rank() * count; t < span(); t += Team::size * count) {
            VectorOf<Team> sums[pack]{};
            for (int r = 0; r < Rank; ++r) {
                for (int tap = 0; tap < tap_count; tap += tap_step) {
                    add_taps<Team>(own_taps + (r * tap_count) + tap,
                                   team.shared + (r * pitch) + t + tap, sums);
                }
            }
            ANYSIZE_UNROLL
            for (int i = 0; i < pack; ++i) {
                const int at = t + (i * Team::width);
                if (at >= first && at + Team::width <= span()) {
                    Team::store(target + at, sums[i]);
                    continue;
                }
                for (int j = greater(first, at); j < lesser(at + Team::width, span()); ++j) {
                    target[j] = Team::element(sums[i], j - at);
                }
            }
        }
    }

    template <class Team, int Pack>
    ANYSIZE_TEAM_CODE static void add_taps(const float* four, const float* mixed,
                                           VectorOf<Team> (&sums)[Pack]) {
#ifdef __CUDACC__  // three wide reads of shared memory feed sixteen products
        const float4 w = *reinterpret_cast<const float4*>(four);
        const float4 a = *reinterpret_cast<const float4*>(mixed);
        const float4 b = *reinterpret_cast<const float4*>(mixed + tap_step);
        const float weights[]{w.x, w.y, w.z, w.w};
        const float values[]{a.x, a.y, a.z, a.w, b.x, b.y, b.z};
#else
        const float* weights = four;
        const float* values = mixed;
#endif
        ANYSIZE_UNROLL
        for (int j = 0; j < tap_step; ++j) {
            ANYSIZE_UNROLL
            for (int i = 0; i < Pack; ++i) {
                sums[i] += weights[j] * Team::load(&values[(i * Team::width) + j]);
            }
        }
    }
};

}  // namespace anysize::spikes
// NOLINTEND(bugprone-implicit-widening-of-multiplication-result)
