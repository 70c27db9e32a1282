// From raw samples to high-passed rows.
//
// The high-pass is a third-order Butterworth filter, run forwards and then backwards. It works on
// differences between samples, and takes those across a blanked stretch or a join between files as
// 0, so that neither an artefact nor a step rings. So it does with a jump of one contact that is
// far beyond any spike, as into and out of saturation.
#pragma once

#include "anysize/spikes/recording.hpp"
#include "spikes/kernels/common.hpp"

namespace anysize::spikes {

/// Bits of a sample's mark.
namespace mark {
inline constexpr std::uint8_t excluded = 1;
inline constexpr std::uint8_t flat = 2;
inline constexpr std::uint8_t artifact = 4;
inline constexpr std::uint8_t outside = 8;  ///< There is no such sample.
inline constexpr std::uint8_t blank = 15;   ///< Any of those.
inline constexpr std::uint8_t join = 16;    ///< The first of a part.
}  // namespace mark

/// A batch as the file has it.
struct RawSamples {
    const void* data;
    SampleType type;
    int columns;

    /// Calls `visit` with the samples' address, in their own type.
    template <class Visit>
    ANYSIZE_TEAM_CODE void typed(const Visit& visit) const {
        switch (type) {
            case SampleType::int16:
                return visit(static_cast<const std::int16_t*>(data));
            case SampleType::uint16:
                return visit(static_cast<const std::uint16_t*>(data));
            case SampleType::int32:
                return visit(static_cast<const std::int32_t*>(data));
            case SampleType::float32:
                return visit(static_cast<const float*>(data));
        }
    }
};

/// A first-order section and a second-order one.
struct Butterworth {
    float gain;
    float pole;
    float feedback[2];

    template <class Vector>
    struct State {
        Vector first[2]{};
        Vector second[2]{};

        /// Takes the next input's difference from the last.
        ANYSIZE_TEAM_CODE const Vector& step(const Butterworth& filter, const Vector& change) {
            const Vector u = (filter.gain * change) + (filter.pole * first[0]);
            const Vector v = (u - first[0]) - (first[0] - first[1]) +
                             (filter.feedback[1] * second[1]) + (filter.feedback[0] * second[0]);
            first[1] = first[0];
            first[0] = u;
            second[1] = second[0];
            second[0] = v;
            return second[0];
        }
    };
};

/// A task filters a stretch of some contacts, and starts `settle` samples early.
struct HighPass {
    static constexpr int threads = 64;
    static constexpr int stretch = 1024;
    static constexpr int contact_step = 8;  ///< `columns` and `middle` are padded to this.
    static constexpr int steps_at_once = 8;

    RawSamples raw;
    const int* columns;
    const float* jumps;  ///< The largest change of each contact that counts.
    const std::uint8_t* marks;
    Butterworth filter;
    int contacts;
    int settle;     ///< A multiple of `steps_at_once`, as is a row's length.
    float* middle;  ///< [sample, contact], between the two directions.
    Plane out;
    bool backwards;

    [[nodiscard]] ANYSIZE_HOST_DEVICE int bundles() const {
        return (contacts + threads - 1) / threads;
    }
    [[nodiscard]] Size tasks() const { return ceil_div(out.length, stretch) * bundles(); }

    template <class Team>
    ANYSIZE_TEAM_CODE void operator()(const Team& team, Size task) const {
        const int begin = static_cast<int>(task / bundles()) * stretch;
        const int end = lesser(begin + stretch, out.length);
        const int first = static_cast<int>(task % bundles()) * threads;
        for (int c = first + team.rank(); c < lesser(first + threads, contacts);
             c += Team::size * Team::width) {
            backwards ? run_back<Team>(c, begin, end) : run_forth<Team>(c, begin, end);
        }
    }

private:
    // Both read a few samples before they use any, which hides the latency of a GPU's memory.
    template <class Team>
    ANYSIZE_TEAM_CODE void run_forth(int contact, int begin, int end) const {
        Butterworth::State<VectorOf<Team>> state;
        const auto jump = Team::load(jumps + contact);
        bool broken = true;
        for (int t = greater(begin - settle, 0); t < end; t += steps_at_once) {
            float changes[steps_at_once][Team::width];
            std::uint8_t seen[steps_at_once];
            raw.typed([&]<class T>(const T* values) {
                // In whole numbers, so that an offset costs no digits.
                using Wide =
                    std::conditional_t<std::is_same_v<T, std::int32_t>, Size, decltype(+T{})>;
                for (int i = 0; i < Team::width; ++i) {
                    const T* column = values + columns[contact + i];
                    Wide last = column[Size{greater(t - 1, 0)} * raw.columns];
                    for (int j = 0; j < steps_at_once; ++j) {
                        const Wide next = column[Size{t + j} * raw.columns];
                        changes[j][i] = static_cast<float>(next - last);
                        last = next;
                    }
                }
            });
            for (int j = 0; j < steps_at_once; ++j) {
                seen[j] = marks[t + j];
            }
            for (int j = 0; j < steps_at_once; ++j) {
                const auto change = Team::load(changes[j]);
                const auto kept = broken || seen[j] != 0 ? VectorOf<Team>{} : change;
                const auto value =
                    state.step(filter, kept * kept <= jump * jump ? kept : VectorOf<Team>{});
                broken = (seen[j] & mark::blank) != 0;
                if (t >= begin) {
                    Team::store(middle + (Size{t + j} * contacts) + contact, value);
                }
            }
        }
    }

    template <class Team>
    ANYSIZE_TEAM_CODE void run_back(int contact, int begin, int end) const {
        Butterworth::State<VectorOf<Team>> state;
        VectorOf<Team> last{};
        for (int t = lesser(end + settle, out.length) - steps_at_once; t >= begin;
             t -= steps_at_once) {
            VectorOf<Team> values[steps_at_once];
            float kept[steps_at_once];
            for (int j = 0; j < steps_at_once; ++j) {
                values[j] = Team::load(middle + (Size{t + j} * contacts) + contact);
                kept[j] = (marks[t + j] & mark::blank) != 0 ? 0 : 1;
            }
            for (int j = steps_at_once - 1; j >= 0; --j) {
                const auto change = values[j] - last;
                last = values[j];
                values[j] = kept[j] * state.step(filter, change);
            }
            for (int i = 0; i < Team::width && t < end; ++i) {
                Run run{};
                for (int j = 0; j < steps_at_once; ++j) {
                    run.values[j] = Team::element(values[j], i);
                }
                *reinterpret_cast<Run*>(out[contact + i] + t) = run;
            }
        }
    }

    struct alignas(16) Run {
        float values[steps_at_once];
    };
};

/// Faults are found in blocks of this many samples, and blanked with two blocks on each side.
inline constexpr int fault_block = 16;

/// Flags the blocks in which `least` contacts or more keep one raw value or, if `filtered` is set,
/// pass `threshold`.
struct FindFaults {
    static constexpr int threads = 64;

    RawSamples raw;
    const int* columns;
    Plane filtered;
    float threshold;
    const int* contacts;
    int count;
    int least;
    std::uint8_t* flags;
    int* tallies;  ///< Of each contact's faulty blocks within `tallied`.
    Interval tallied;

    template <class Team>
    ANYSIZE_TEAM_CODE void operator()(const Team& team, Size block) const {
        const int begin = static_cast<int>(block) * fault_block;
        float found = 0;
        for (int i = team.rank(); i < count; i += Team::size) {
            if (is_faulty(contacts[i], begin)) {
                found += 1;
                if (begin >= tallied.begin && begin + fault_block <= tallied.end) {
                    team.take(tallies + contacts[i]);
                }
            }
        }
        found = team.sum(found);
        if (team.rank() == 0) {
            flags[block] = found >= static_cast<float>(least) ? 1 : 0;
        }
    }

private:
    [[nodiscard]] ANYSIZE_TEAM_CODE bool is_faulty(int contact, int begin) const {
        if (filtered.data != nullptr) {
            float top = 0;
            for (int t = begin; t < begin + fault_block; ++t) {
                top = greater(top, fabsf(filtered[contact][t]));
            }
            return top > threshold;
        }
        int t = 1;
        raw.typed([&](const auto* values) {
            values += (Size{begin} * raw.columns) + columns[contact];
            while (t < fault_block && values[Size{t} * raw.columns] == values[0]) {
                ++t;
            }
        });
        return t >= fault_block;
    }
};

/// Marks the samples around flagged blocks. Blocks that are blank already raise no flag.
struct MarkFaults {
    static constexpr int threads = 256;
    static constexpr int reach = 2;

    const std::uint8_t* flags;
    const std::uint8_t* given;  ///< The marks that the batch came with.
    std::uint8_t* marks;
    int length;
    std::uint8_t bit;

    template <class Team>
    ANYSIZE_TEAM_CODE void operator()(const Team& team, Size task) const {
        const int begin = static_cast<int>(task) * threads;
        for (int t = begin + team.rank(); t < lesser(begin + threads, length); t += Team::size) {
            const int own = t / fault_block;
            bool flagged = false;
            for (int b = greater(own - reach, 0);
                 b <= lesser(own + reach, (length / fault_block) - 1); ++b) {
                flagged |= flags[b] != 0 && (given[Size{b} * fault_block] & mark::blank) == 0;
            }
            marks[t] = (bit == mark::flat ? given[t] : marks[t]) | (flagged ? bit : 0);
        }
    }
};

}  // namespace anysize::spikes
