// What the sorter's kernels share.
#pragma once

#include <cstdint>

#include "runtime/launch/team.hpp"

namespace anysize::spikes {

/// Waveforms are sums of this many shapes in time, which are learnt from the recording.
inline constexpr int basis_size = 12;
/// A template is a sum of this many products of a footprint and a waveform.
inline constexpr int template_rank = 3;
/// On no more contacts than these, as on a tetrode, every neuron overlaps every other, and the
/// spikes of two often sum nearly to a third's.
inline constexpr int few_contacts = 8;
/// Spikes are placed to this fraction of a sample. Shifts run from 0, half a sample early, to
/// `shift_steps`, half a sample late.
inline constexpr int shift_steps = 16;
inline constexpr int no_shift = shift_steps / 2;

/// Rows of a batch: one for each contact, or for each template.
struct Plane {
    float* data = nullptr;
    int length = 0;  ///< Samples in a row.

    ANYSIZE_HOST_DEVICE float* operator[](int row) const { return data + (Size{row} * length); }
};

/// A list of contacts for each of a set of things, padded with -1.
struct ContactLists {
    const int* data = nullptr;
    int width = 0;

    ANYSIZE_HOST_DEVICE const int* operator[](int row) const { return data + (Size{row} * width); }
};

/// The usual square of the contacts' median, and their usual mean square around it.
struct SharedNoise {
    float energy;
    float variance;
};

/// The vectors that one thread holds in registers.
template <class Team>
ANYSIZE_HOST_DEVICE constexpr int pack_of(int on_gpu, int on_cpu) {
    return Team::on_gpu ? on_gpu : on_cpu;
}

template <class Team>
using VectorOf = typename Team::Vector;

/// A vector of `value(0)`, `value(1)` and so on.
template <class Team, class Value>
ANYSIZE_TEAM_CODE VectorOf<Team> gathered(const Value& value) {
    float values[Team::width];
    for (int i = 0; i < Team::width; ++i) {
        values[i] = value(i);
    }
    return Team::load(values);
}

/// The top of the parabola through three values, of which the middle one is the largest.
struct Summit {
    float value;
    int shift;

    ANYSIZE_HOST_DEVICE Summit(float before, float at, float after) {
        const float slope = (after - before) / 2;
        const float bend = greater((2 * at) - before - after, 1e-6F);
        const float offset = clamped(slope / bend, -0.5F, 0.5F);
        value = at + (offset * (slope - (bend * offset / 2)));
        shift = static_cast<int>(rintf(offset * shift_steps)) + no_shift;
    }
};

}  // namespace anysize::spikes
