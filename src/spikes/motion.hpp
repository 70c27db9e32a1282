// How the tissue moves along the probe, and the interpolation that undoes it.
#pragma once

#include "spikes/kernels/embed.hpp"
#include "spikes/layout.hpp"

namespace anysize::spikes {

using DriftTerms = std::array<float, drift_terms>;

/// What is at depth y when at rest is seen at y + shift.
struct Motion {
    std::vector<float> depths_um{};  ///< Evenly spaced.
    Table<float> shifts_um{};        ///< [epoch, depth]. No rows if nothing moves.
    float period_um = 1;             ///< The probe's pattern repeats after this.
    std::string note{};

    [[nodiscard]] bool moves() const { return shifts_um.rows > 0; }
    [[nodiscard]] float shift_um(Size epoch, float depth_um) const;

    /// Interpolation between contacts errs by an amount that repeats with the probe's pattern,
    /// and contacts differ.
    /// Waveforms are taken to depend on the shift through these functions of it.
    [[nodiscard]] DriftTerms terms(float shift_um) const;
};

/// The usual distance from a contact to the next one above it, or 0 if there is none.
float column_pitch_um(std::span<const Contact> probe, const Neighbourhoods& near);

/// Rows of weights on contacts.
struct Mixing {
    Table<int> contacts;
    Table<float> weights;
};

/// Gaussian-process interpolation (kriging) from the contacts near each moved position.
class Kriging {
public:
    static constexpr int width = 16;

    Kriging(std::span<const Contact> probe, const std::vector<bool>& usable, float period_um);

    [[nodiscard]] Mixing undo(const Motion& motion, Size epoch) const;

private:
    [[nodiscard]] double covariance(const Contact& a, const Contact& b) const;

    std::span<const Contact> probe_;
    double length_um_;
    Table<int> sources_;
    std::vector<Table<double>> inverses_;
};

}  // namespace anysize::spikes
