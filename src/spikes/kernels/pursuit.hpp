// Matching pursuit (Mallat and Zhang, IEEE Trans. Signal Process. 41, 1993) on template scores.
//
// A team owns a segment of time. It takes the match that explains the most, lowers the scores that
// the match touches, and looks again only at the templates that those belong to. Even segments go
// first, and take back what they found in their margins; odd ones then settle everything near
// them. So no two teams write one score, and the result does not depend on their order.
// Spikes that overlap are fitted again in turn, and a match of an unlikely size gets more tries.
#pragma once

#include "spikes/kernels/scores.hpp"

// Offsets within a planned tile fit 32 bits.
// NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result)
namespace anysize::spikes {

struct Pursuit {
    static constexpr int threads = Scores::threads;
    static constexpr Size steps = Size{1} << 20;
    /// Of a template's correlation with itself, at its top, for each squared sample.
    static constexpr float usual_bend = 0.2F;
    // Energies. On tetrodes whose neurons answer one stimulus, lower ones do no better.
    static constexpr float least_refit_gain = 2;
    static constexpr float least_stretch = 16;       ///< Of a spike that meets another,
    static constexpr float least_lone_stretch = 25;  ///< and of one that meets none.
    /// Of its size. A neuron's spikes stray this much, and on many contacts that hides nothing.
    static constexpr float usual_stray = 0.1F;
    static constexpr int most_sweeps = 8;
    /// More matches than these in one place are a pile on a spike that has no template. Trying
    /// those again would take most of the time on a dense probe.
    static constexpr int most_retried = 9;
    static constexpr int most_added = 3;  ///< By one try.

    Plane data;  ///< The band's own spikes are subtracted from it.
    Scores scores;
    const float* basis;  ///< As for ExtractFeatures.
    int window;
    int before;
    int start;     ///< Of segment 0.
    bool settles;  ///< If so, the tasks are the odd segments.
    float* workspace;
    Spike* found;  ///< `capacity` for each segment, and likewise `counts`.
    int capacity;
    int* counts;  ///< [segment, 2]: the spikes kept, and whether it ran out of room.

    [[nodiscard]] Size shared_floats() const { return scores.shared_floats(); }

    template <class Team>
    ANYSIZE_TEAM_CODE void operator()(const Team& team, Size task) const {
        const int segment = (2 * static_cast<int>(task)) + (settles ? 1 : 0);
        const int begin = start + (segment * 2 * scores.lags);
        const int margin = scores.lags / 4;
        const Size own =
            task * Scores::workspace_floats(scores.contacts, scores.band.count, scores.lags);
        Work work{.segment = scores.open(team, begin - margin, 2 * (scores.lags + margin),
                                         workspace + own),
                  .spikes = found + (Size{segment} * capacity),
                  .room = capacity};
        pursue(team, work, most_amplitude);
        refit(team, work, 0);
        for (int how = 0; how < tries; ++how) {
            const auto strays = [&](const Spike& spike) { return stretch_of(spike) > 0; };
            for (int i = 0, end = work.count;
                 (i = next(team, work, i, end, strays)) < end && 2 * work.count < capacity; ++i) {
                retry(team, work, i, how);
            }
        }
        const int count = work.count;
        int kept = 0;
        for (int i = 0; i < count; ++i) {
            const Spike spike = work.spikes[i];
            team.sync();
            if (spike.amplitude == 0) {
                continue;
            }
            if (!settles && (spike.time < begin || spike.time >= begin + (2 * scores.lags))) {
                scores.add(team, work.segment, spike, spike.amplitude);
            } else if (spike.source < scores.band.own) {
                subtract(team, work, spike);
                put(team, work.spikes[kept++], spike);
            }
        }
        if (team.rank() == 0) {
            counts[2 * segment] = kept;
            counts[(2 * segment) + 1] = count == capacity ? 1 : 0;
        }
    }

private:
    /// How a try starts: with no match above its template's size, with the doubted one at that
    /// size, or with any template but the doubted one's.
    enum Try : std::uint8_t { none_larger, own_size, other_template, tries };

    struct Work {
        Scores::Segment segment;
        Spike* spikes;
        int count = 0;
        int room = 0;         ///< For spikes, in all.
        float explained = 0;  ///< The fall in energy, less the penalties, since it was last set.
    };

    template <class Team, class T>
    ANYSIZE_TEAM_CODE static void put(const Team& team, T& slot, const T& value) {
        if (team.rank() == 0) {
            slot = value;
        }
    }

    /// The first slot from `first` on whose spike `suits`, or else `end`.
    template <class Team, class Suits>
    [[nodiscard]] ANYSIZE_TEAM_CODE static int next(const Team& team, const Work& work, int first,
                                                    int end, const Suits& suits) {
        Best best{0, end};
        for (int i = first + team.rank(); i < end && best.index == end; i += Team::size) {
            best.index = suits(work.spikes[i]) ? i : end;
        }
        return team.best(best).index;
    }

    /// Or one of no amplitude, if none is good enough.
    template <class Team>
    [[nodiscard]] ANYSIZE_TEAM_CODE Spike best_match(const Team& team, const Work& work,
                                                     float largest) const {
        Best best{};
        for (int k = team.rank(); k < scores.band.count; k += Team::size) {
            best.offer({work.segment.gains[k], k});
        }
        best = team.best(best);
        if (!(best.value > scores.least_gain)) {
            return {};
        }
        const int k = best.index;
        const int time = work.segment.begin + static_cast<int>(work.segment.times[k]);
        const Summit top = scores.summit(k, time);
        const float amplitude =
            (top.value + amplitude_prior) / (scores.band.energies[k] + amplitude_prior);
        return {time, top.shift, scores.band.homes[k], k, lesser(amplitude, largest)};
    }

    struct Score {
        float value;
        float slope;
    };

    [[nodiscard]] ANYSIZE_TEAM_CODE Score score_at(const Spike& spike) const {
        const float* at = scores.rows[spike.source] + spike.time;
        const float offset = static_cast<float>(spike.shift - no_shift) / shift_steps;
        const float slope = (at[1] - at[-1]) / 2;
        const float turn = offset * (at[1] + at[-1] - (2 * at[0]));
        return {at[0] + (offset * (slope + (turn / 2))), slope + turn};
    }

    /// What a spike that is not yet subtracted would explain, less its penalties.
    [[nodiscard]] ANYSIZE_TEAM_CODE float worth(const Spike& spike) const {
        const float size = spike.amplitude;
        return (size *
                ((2 * score_at(spike).value) - (size * scores.band.energies[spike.source]))) -
               (amplitude_prior * (size - 1) * (size - 1)) - scores.least_gain;
    }

    template <class Team>
    ANYSIZE_TEAM_CODE void place(const Team& team, Work& work, int slot, const Spike& spike) const {
        work.explained += worth(spike);
        put(team, work.spikes[slot], spike);
        scores.add(team, work.segment, spike, -spike.amplitude);
    }

    /// Its slot keeps it, with the amplitude negated.
    template <class Team>
    ANYSIZE_TEAM_CODE void take_back(const Team& team, Work& work, int slot) const {
        Spike spike = work.spikes[slot];
        scores.add(team, work.segment, spike, spike.amplitude);
        work.explained -= worth(spike);
        spike.amplitude = -spike.amplitude;
        put(team, work.spikes[slot], spike);
        team.sync();
    }

    /// Appends matches until none is good enough, or there is no room.
    template <class Team>
    ANYSIZE_TEAM_CODE void pursue(const Team& team, Work& work, float largest) const {
        while (work.count < work.room) {
            const Spike spike = best_match(team, work, largest);
            if (spike.amplitude == 0) {
                break;
            }
            place(team, work, work.count++, spike);
        }
    }

    /// The spikes that it meets, and itself.
    template <class Team>
    [[nodiscard]] ANYSIZE_TEAM_CODE int company(const Team& team, const Work& work,
                                                const Spike& spike) const {
        float count = 0;
        for (int i = team.rank(); i < work.count; i += Team::size) {
            count += collide(spike, work.spikes[i]) ? 1 : 0;
        }
        return static_cast<int>(team.sum(count));
    }

    /// Whether another size or time would explain much more.
    [[nodiscard]] ANYSIZE_TEAM_CODE bool is_unsettled(const Spike& spike) const {
        const Score left = score_at(spike);
        const float pull = left.value - (amplitude_prior * (spike.amplitude - 1));
        const float energy = scores.band.energies[spike.source];
        return (pull * pull) + (left.slope * left.slope / usual_bend) > least_refit_gain * energy;
    }

    /// Spikes that overlap were each fitted to some of the other. This fits those from `first` on
    /// again, in turn.
    template <class Team>
    ANYSIZE_TEAM_CODE void refit(const Team& team, Work& work, int first) const {
        const auto unsettled = [&](const Spike& spike) {
            return spike.amplitude > 0 && is_unsettled(spike);
        };
        for (int sweep = 0; sweep < most_sweeps; ++sweep) {
            const float before = work.explained;
            for (int i = first; (i = next(team, work, i, work.count, unsettled)) < work.count;
                 ++i) {
                if (company(team, work, work.spikes[i]) > 1) {
                    const Spike old = work.spikes[i];
                    take_back(team, work, i);
                    Spike spike = best_match(team, work, most_amplitude);
                    // It may now be just under the least amplitude, and still explain much.
                    spike = spike.amplitude == 0 && worth(old) > 0 ? old : spike;
                    spike.amplitude > 0 ? place(team, work, i, spike) : forget(team, work, i);
                    pursue(team, work, most_amplitude);
                }
            }
            if (work.explained < before + least_refit_gain) {
                break;
            }
        }
    }

    template <class Team>
    ANYSIZE_TEAM_CODE static void forget(const Team& team, const Work& work, int slot) {
        team.sync();
        put(team, work.spikes[slot], {});
        team.sync();
    }

    [[nodiscard]] ANYSIZE_TEAM_CODE float free_stray() const {
        return scores.neighbours.width > few_contacts ? usual_stray : 0;
    }

    /// The energy by which a spike is off its template's size, if that is unlikely, or else 0.
    [[nodiscard]] ANYSIZE_TEAM_CODE float stretch_of(const Spike& spike) const {
        const float stretch = spike.amplitude - 1;
        // A forgotten one has no template.
        const float energy =
            spike.amplitude > 0 ? stretch * stretch * scores.band.energies[spike.source] : 0;
        return energy > least_stretch && fabsf(stretch) > free_stray() ? energy : 0;
    }

    /// The company of a spike whose size is unlikely enough for this try, or else 0.
    template <class Team>
    [[nodiscard]] ANYSIZE_TEAM_CODE int in_doubt(const Team& team, const Work& work,
                                                 const Spike& spike, int how) const {
        const float stretch = spike.amplitude - 1;
        const int count = company(team, work, spike);
        const bool suits_one =
            stretch_of(spike) > least_lone_stretch &&
            (how == none_larger ? stretch > 0
                                : how == other_template && fabsf(stretch) > 2 * free_stray());
        return count <= most_retried && (count > 1 || suits_one) ? count : 0;
    }

    /// A stretched template may hide a second spike, stand for two others, or have lost a part to a
    /// smaller one. This matches it and those that it meets anew, and keeps the better fit.
    template <class Team>
    ANYSIZE_TEAM_CODE void retry(const Team& team, Work& work, int slot, int how) const {
        Spike doubted = work.spikes[slot];
        const int retried = in_doubt(team, work, doubted, how);
        if (retried == 0) {
            return;
        }
        const int first = work.count;
        work.room = lesser(first + retried + most_added, capacity);
        work.explained = 0;
        const auto meets = [&](const Spike& spike) { return collide(doubted, spike); };
        const int earliest = next(team, work, 0, first, meets);
        for (int i = earliest; i < first; i = next(team, work, i + 1, first, meets)) {
            take_back(team, work, i);
        }
        if (how == own_size) {
            doubted.amplitude = 1;
            place(team, work, work.count++, doubted);
        } else if (how == other_template) {
            put(team, work.segment.gains[doubted.source], 0.0F);  // until its scores next change
            team.sync();
        }
        pursue(team, work, 1);
        refit(team, work, first);
        const bool is_better = work.explained > least_refit_gain;
        for (int i = earliest; i < work.count; ++i) {
            Spike spike = work.spikes[i];
            if (is_better && spike.amplitude < 0) {
                forget(team, work, i);
            } else if (!is_better && (i < first ? spike.amplitude < 0 : spike.amplitude > 0)) {
                scores.add(team, work.segment, spike, spike.amplitude);
                spike.amplitude = -spike.amplitude;
                put(team, work.spikes[i], spike);
            }
        }
        team.sync();
        work.count = is_better ? work.count : first;
        work.room = capacity;
        if (is_better) {
            pursue(team, work, most_amplitude);
        }
    }

    /// Never if `b` has been taken back.
    [[nodiscard]] ANYSIZE_TEAM_CODE bool collide(const Spike& a, const Spike& b) const {
        bool near = false;
        if (b.amplitude > 0 && 3 * abs(a.time - b.time) < 2 * window) {
            for (int n = 0; 3 * n < 2 * scores.neighbours.width; ++n) {
                near |= scores.neighbours[a.contact][n] == b.contact;
            }
        }
        return near;
    }

    template <class Team>
    ANYSIZE_TEAM_CODE void subtract(const Team& team, const Work& work, const Spike& spike) const {
        constexpr int padded_basis = ExtractFeatures::padded_basis;
        const float* moved = basis + (Size{spike.shift} * window * padded_basis);
        const float* waveforms = scores.band.waveforms + (Size{spike.source} * Scores::terms);
        for (int i = team.rank(); i < template_rank * window; i += Team::size) {
            float sum = 0;
            for (int p = 0; p < basis_size; ++p) {
                sum += waveforms[(i / window * basis_size) + p] *
                       moved[(i % window * padded_basis) + p];
            }
            work.segment.lagged[i] = spike.amplitude * sum;
        }
        team.sync();
        const int* list = scores.neighbours[spike.contact];
        for (int n = team.group(); n < scores.neighbours.width && list[n] >= 0; n += Team::groups) {
            const float* weights = scores.footprint_of(spike.source) + (n * template_rank);
            float* row = data[list[n]] + spike.time - before;
            for (int s = team.lane(); s < window; s += Team::lanes) {
                float sum = 0;
                for (int r = 0; r < template_rank; ++r) {
                    sum += weights[r] * work.segment.lagged[(r * window) + s];
                }
                row[s] -= sum;
            }
        }
        team.sync();
    }
};

}  // namespace anysize::spikes
// NOLINTEND(bugprone-implicit-widening-of-multiplication-result)
