#include "spikes/templates.hpp"

#include "runtime/system/threads.hpp"
#include "spikes/collisions.hpp"
#include "spikes/store.hpp"

namespace anysize::spikes {
namespace {

constexpr double centred_ms = 0.07;

/// Where the waveform is strongest, and the delay that brings its peak to the window's place for
/// it.
std::pair<int, float> centre_of(const Model& model, const Waveform& mean) {
    const int strongest = std::ranges::max(std::views::iota(0, model.near.width()), {},
                                           [&](int n) { return mean.energy_on(n); });
    std::vector<float> samples = model.basis.waveform(mean.on(strongest));
    std::ranges::for_each(samples, [](float& x) { x = std::abs(x); });
    const float delay = static_cast<float>(model.timing.before) - top_of(samples).place;
    return {model.near.neighbours[mean.home][strongest],
            std::abs(delay) > model.timing.samples_in(centred_ms) ? delay : 0};
}

/// James and Stein's shrinkage, on each contact, of coefficients whose noise has this variance.
void shrink(Waveform& waveform, float variance) {
    for (int n = 0; n < std::ssize(waveform.values) / basis_size; ++n) {
        const float factor =
            std::max(0.0F, 1 - (basis_size * variance / (waveform.energy_on(n) + 1e-20F)));
        for (int p = 0; p < basis_size; ++p) {
            waveform.values[(n * basis_size) + p] *= factor;
        }
    }
}

/// A cluster's mean waveform, as it changes with the drift.
struct Regression {
    std::vector<Waveform> sums;  ///< One for each of the regressors.
    std::array<DriftTerms, drift_terms> recipes{};
    float variance = 0;  ///< Of a feature about it.

    Regression(const Model& model, const Cluster& cluster)
        : sums(model.motion.moves() ? drift_terms : 1,
               Waveform{cluster.home, std::vector<float>(model.feature_count())}) {
        const Regressors regressors(model.motion, cluster.members);
        recipes = regressors.recipes;
        double scatter = 0;
        for (Size i = 0; i < cluster.size(); ++i) {
            const auto features = features_of(cluster.members, i, model.feature_count());
            for (std::size_t m = 0; m < sums.size(); ++m) {
                add_scaled(sums[m].values, regressors.values[i][m], features);
            }
            scatter += dot(features, features);
        }
        for (const Waveform& sum : sums) {
            scatter -= sum.energy();
        }
        variance = static_cast<float>(std::max(scatter, 0.0) / (cluster.size() - std::ssize(sums)) /
                                      dimensions_at(model, cluster.home));
    }

    /// The energy that it leaves of each spike, at the size that suits that best.
    [[nodiscard]] std::vector<float> misfits(const Motion& motion,
                                             std::span<const Member> members) const {
        std::vector<float> energies;
        std::vector<float> mean(sums[0].values.size());
        float energy = 0;
        for (Size i = 0; i < std::ssize(members); ++i) {
            if (i == 0 || members[i].shift_um != members[i - 1].shift_um) {
                const DriftTerms terms =
                    motion.moves() ? motion.terms(members[i].shift_um) : DriftTerms{1};
                std::ranges::fill(mean, 0);
                for (std::size_t m = 0; m < sums.size(); ++m) {
                    add_scaled(mean, dot(recipes[m], terms), sums[m].values);
                }
                energy = dot(mean, mean) + 1e-20F;
            }
            const auto features = features_of(members, i, std::ssize(mean));
            const float product = dot(features, mean);
            energies.push_back(dot(features, features) - (product * product / energy));
        }
        return energies;
    }
};

/// Spikes that meet others pull a mean away from those that do not, and may outnumber them. This
/// leaves out those that fit far worse than the best quarter, and fits again.
Regression fit_core(const Model& model, Cluster& cluster) {
    constexpr int most_turns = 4;
    constexpr float loose_variance = 1;
    Regression mean(model, cluster);
    if (mean.variance < loose_variance) {
        return mean;
    }
    const std::vector<Member> all = cluster.members;
    const double share = std::clamp(static_cast<double>(least_members) / cluster.size(), 0.25, 1.0);
    for (Size turn = 0, before = 0; turn < most_turns && cluster.size() != before; ++turn) {
        before = cluster.size();
        const std::vector<float> misfits = mean.misfits(model.motion, all);
        const float good = quantile(misfits, share);
        const float limit =
            std::max(1.3F * good, 2 * std::min(good, dimensions_at(model, cluster.home)));
        cluster.members.clear();
        for (std::size_t i = 0; i < all.size(); ++i) {
            if (misfits[i] <= limit) {
                cluster.members.push_back(all[i]);
            }
        }
        if (turn > 0 || cluster.size() != before) {
            mean = Regression(model, cluster);
        }
    }
    return mean;
}

}  // namespace

Template::Template(std::span<const Waveform> terms, std::span<const Waveform> likely)
    : home(terms.front().home),
      footprints(std::ssize(terms), std::ssize(terms.front().values) / basis_size * template_rank) {
    const int neighbours = static_cast<int>(footprints.width / template_rank);
    Table<double> moments(basis_size, basis_size);
    for (const Waveform& waveform : likely) {
        for (int n = 0; n < neighbours; ++n) {
            add_moments(moments, waveform.on(n), 1);
        }
    }
    std::copy_n(Eigenpairs(std::move(moments)).vectors.values.begin(), shapes.size(),
                shapes.begin());
    for (Size m = 0; m < footprints.rows; ++m) {
        for (int i = 0; i < footprints.width; ++i) {
            footprints[m][i] = dot(terms[m].on(i / template_rank),
                                   std::span(shapes).subspan(Size{i % template_rank} * basis_size));
        }
    }
}

void Template::footprint_at(const Motion& motion, float shift_um,
                            std::span<float> footprint) const {
    std::ranges::copy(footprints[0], footprint.begin());
    if (footprints.rows > 1) {
        const DriftTerms terms = motion.terms(std::clamp(shift_um, least_shift_um, most_shift_um));
        for (Size m = 1; m < footprints.rows; ++m) {
            add_scaled(footprint, terms[m], footprints[m]);
        }
    }
}

Waveform Template::waveform_at(const Motion& motion, float shift_um) const {
    std::vector<float> footprint(footprints.width);
    footprint_at(motion, shift_um, footprint);
    Waveform waveform{home, std::vector<float>(footprints.width / template_rank * basis_size)};
    for (int i = 0; i < footprints.width; ++i) {
        float* row = &waveform.values[Size{i / template_rank} * basis_size];
        for (int p = 0; p < basis_size; ++p) {
            row[p] += footprint[i] * shapes[(i % template_rank * basis_size) + p];
        }
    }
    return waveform;
}

Waveform moved(const Model& model, const Waveform& from, int home, float delay) {
    const BasisMap map = model.basis.delay(delay);
    const std::vector<int> places = model.near.match(home, from.home);
    Waveform to{home, std::vector<float>(from.values.size())};
    for (int n = 0; n < model.near.width(); ++n) {
        if (places[n] >= 0) {
            apply(map, from.on(places[n]), std::span(to.values).subspan(Size{n} * basis_size));
        }
    }
    return to;
}

Waveform mixed(const Model& model, const Waveform& from, int home, const Mixing& mixing) {
    const std::span<const int> theirs = listed(model.near.neighbours[from.home]);
    const std::span<const int> near = listed(model.near.neighbours[home]);
    Waveform to{home, std::vector<float>(from.values.size())};
    for (Size n = 0; n < std::ssize(near); ++n) {
        const std::span<const int> sources = listed(mixing.contacts[near[n]]);
        for (Size i = 0; i < std::ssize(sources); ++i) {
            if (const auto at = std::ranges::find(theirs, sources[i]); at != theirs.end()) {
                add_scaled(std::span(to.values).subspan(n * basis_size, basis_size),
                           mixing.weights[near[n]][i],
                           from.on(static_cast<int>(at - theirs.begin())));
            }
        }
    }
    return to;
}

Likeness compare(const Model& model, const Waveform& fixed, const Waveform& moved, int reach) {
    const std::vector<int> places = model.near.match(fixed.home, moved.home);
    BasisMap products{};
    for (int n = 0; n < model.near.width(); ++n) {
        for (int p = 0; p < basis_size && places[n] >= 0; ++p) {
            const float factor = moved.on(places[n])[p];
            for (int q = 0; q < basis_size; ++q) {
                products[p][q] += factor * fixed.on(n)[q];
            }
        }
    }
    const Basis::Alignment best =
        model.basis.align(products, reach > 0 ? reach : model.timing.before);
    const float norms =
        std::sqrt(dot(fixed.values, fixed.values) * dot(moved.values, moved.values));
    return {norms > 0 ? std::min(best.product / norms, 1.0F) : 0, best.samples};
}

double distance_of(const Model& model, const Waveform& a, const Waveform& b) {
    const auto [low, high] = std::minmax({a.energy(), b.energy()});
    const double ratio = high > 0 ? std::sqrt(low / high) : 0;
    return std::sqrt(
        std::max(1 + (ratio * ratio) - (2 * ratio * compare(model, a, b).cosine), 0.0));
}

std::vector<std::pair<int, int>> pairs_within(const Table<int>& near, std::span<const int> homes) {
    std::vector<std::vector<int>> at_home(near.rows);
    std::vector<std::pair<int, int>> pairs;
    for (int b = 0; b < std::ssize(homes); ++b) {
        if (homes[b] < 0) {
            continue;
        }
        for (const int contact : listed(near[homes[b]])) {
            for (const int a : at_home[contact]) {
                pairs.emplace_back(a, b);
            }
        }
        at_home[homes[b]].push_back(b);
    }
    return pairs;
}

float dimensions_at(const Model& model, int home) {
    return static_cast<float>(listed(model.near.neighbours[home]).size() * basis_size);
}

std::optional<Template> fit_template(const Model& model, Cluster& cluster) {
    const Regression mean = fit_core(model, cluster);
    std::vector<Waveform> sums = mean.sums;
    for (Waveform& sum : sums) {
        shrink(sum, mean.variance);
    }
    const float energy = sums[0].energy() / cluster.size();
    if (!(energy > std::pow(model.settings->match_threshold, 2))) {
        return std::nullopt;
    }
    const auto [home, delay] = centre_of(model, sums[0]);
    std::vector by_term(sums.size(), Waveform{home, std::vector<float>(model.feature_count())});
    for (std::size_t m = 0; m < sums.size(); ++m) {
        sums[m] = moved(model, sums[m], home, delay);
        for (std::size_t term = 0; term <= m; ++term) {
            add_scaled(by_term[term].values, mean.recipes[m][term], sums[m].values);
        }
    }
    std::vector<float> shifts(cluster.size());
    std::ranges::transform(cluster.members, shifts.begin(), &Member::shift_um);
    Template result(by_term, sums);
    result.least_shift_um = quantile(shifts, 0.01);
    result.usual_shift_um = median(shifts);
    result.most_shift_um = quantile(shifts, 0.99);
    return result;
}

void sort_along_probe(const Model& model, std::vector<Template>& templates) {
    std::ranges::stable_sort(templates, {},
                             [&](const Template& one) { return model.near.places[one.home]; });
}

std::vector<Template> fit_templates(const Model& model, std::span<Cluster> clusters) {
    std::vector<std::optional<Template>> fits(clusters.size());
    PageBudget pages(*model.session);
    parallel_ranges(std::ssize(clusters), 1, [&](Size i, Size /*end*/) {
        model.session->monitor().poll();
        fits[i] = fit_template(model, clusters[i]);
        pages.touch(clusters[i].size() * scattered_page_bytes);
    });
    drop_collisions(model, clusters, fits);
    std::vector<Template> templates;
    for (std::optional<Template>& one : fits) {
        if (one) {
            templates.push_back(std::move(*one));
        }
    }
    sort_along_probe(model, templates);
    return templates;
}

}  // namespace anysize::spikes
