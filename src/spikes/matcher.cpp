#include "spikes/matcher.hpp"

#include "runtime/system/threads.hpp"
#include "spikes/kernels/pursuit.hpp"

namespace anysize::spikes {
namespace {

using Scoring = Filter<template_rank>;

constexpr Size templates_per_contact = 4;
/// A team searches all of a band for each spike, so bands are kept this short.
constexpr Size usual_band = 2048;
constexpr Size least_band = 32;
constexpr int segment_capacity = 256;

int tap_count(const Model& model) {
    return static_cast<int>(round_up(model.timing.window, Scoring::tap_step));
}

BufferList match_buffers(const Model& model, Size rows, int length) {
    const Timing& timing = model.timing;
    const Size row = row_length(timing, length);
    const Size segments = row / timing.segment;
    BufferList list = Detector::buffers(model, length);
    list.add(feature_buffers(model, length));
    list.add("scores", Type::float32, rows * row);
    list.add("homes", Type::int32, rows);
    list.add("templates by place", Type::int32, model.contacts() + 1);
    list.add("footprints", Type::float32, rows * model.near.width() * template_rank);
    list.add("shapes", Type::float32, rows * Scores::terms);
    list.add("taps", Type::float32, rows * template_rank * tap_count(model));
    list.add("energies", Type::float32, rows);
    list.add("rivals", Type::int32, 2 * std::ssize(model.near.rivals.values));
    list.add("the basis' correlations", Type::float32,
             Size{shift_steps + 1} * basis_size * basis_size * timing.lags);
    list.add("the pursuit's workspace", Type::float32,
             ceil_div(segments, 2) *
                 Scores::workspace_floats(model.contacts(), static_cast<int>(rows), timing.lags));
    list.add("matches", Type::byte, segments * segment_capacity * Size{sizeof(Spike)});
    list.add("matches by segment", Type::int32, 2 * segments);
    return list;
}

/// For bands of `rows`, or of the most that fit, which it puts there.
PassPlan plan_rows(const Model& model, Size budget_bytes, Size& rows) {
    const auto plan = [&](Size count) {
        return plan_pass(model, budget_bytes,
                         [&](int length) { return match_buffers(model, count, length); });
    };
    rows = largest_that_fits(std::min(rows, least_band), rows, [&](Size count) {
        return plan(count).buffers.bytes() <= budget_bytes;
    });
    return plan(rows);
}

Size assumed_rows(const Model& model) {
    const auto& given = model.settings->templates;
    return std::min(std::max(assumed_templates(model), given ? given->waveforms.shape[0] : 0),
                    usual_band);
}

/// For each template, the end of those whose homes are neighbours of its own or an earlier one's.
std::vector<int> halo_ends(const Model& model, std::span<const Template> templates) {
    const auto place_of = [&](const Template& one) { return model.near.places[one.home]; };
    std::vector<int> ends;
    int furthest = 0;
    for (const Template& one : templates) {
        furthest = std::max(furthest, place_of(one));
        for (const int contact : listed(model.near.neighbours[one.home])) {
            furthest = std::max(furthest, model.near.places[contact]);
        }
        ends.push_back(static_cast<int>(
            std::ranges::upper_bound(templates, furthest, {}, place_of) - templates.begin()));
    }
    return ends;
}

/// As Scores::rivals.
Table<int> rival_runs(const Neighbourhoods& near) {
    Table<int> runs(near.rivals.rows, 2 * near.rivals.width, -1);
    for (Size c = 0; c < runs.rows; ++c) {
        std::vector<int> places;
        for (const int rival : listed(near.rivals[c])) {
            places.push_back(near.places[rival]);
        }
        std::ranges::sort(places);
        Size count = 0;
        for (const int place : places) {
            if (count == 0 || runs[c][count - 1] != place) {
                runs[c][count] = place;
                count += 2;
            }
            runs[c][count - 1] = place + 1;
        }
    }
    return runs;
}

}  // namespace

Size assumed_templates(const Model& model) {
    return std::max(templates_per_contact * model.contacts(), least_band);
}

PassPlan assumed_match_plan(const Model& model, Size budget_bytes) {
    Size rows = assumed_rows(model);
    return plan_rows(model, budget_bytes, rows);
}

MatchPlan plan_matching(const Model& model, Size budget_bytes,
                        std::span<const Template> templates) {
    const int count = static_cast<int>(templates.size());
    const std::vector<int> ends = halo_ends(model, templates);
    Size widest_halo = 0;
    for (int k = 0; k < count; ++k) {
        widest_halo = std::max<Size>(widest_halo, ends[k] - k);
    }
    // Fewer templates than assumed take the same memory, so that a run needs what its plan said.
    Size rows = std::max(assumed_rows(model), std::min<Size>(count, 2 * widest_halo));
    MatchPlan plan{plan_rows(model, budget_bytes, rows), {}};
    // Where even the shortest batch leaves too few rows, the halo is cut to half of them.
    for (int begin = 0; begin < count; begin = plan.bands.back().end) {
        const int limit = static_cast<int>(std::min<Size>(begin + rows, count));
        const int whole = static_cast<int>(std::ranges::upper_bound(ends, limit) - ends.begin());
        const int end = std::max(whole, std::midpoint(limit, begin));
        plan.bands.push_back({begin, end, std::min(ends[end - 1], limit)});
    }
    return plan;
}

Matcher::Matcher(const Lane& lane, std::span<const Template> templates, std::span<const Band> bands)
    : lane_(&lane),
      templates_(templates),
      bands_(bands),
      taps_(std::ssize(templates) * template_rank, tap_count(lane.model())) {
    const Model& model = lane.model();
    lane.put("rivals", rival_runs(model.near).values);
    lane.put("the basis' correlations", model.basis.correlations());
    for (Size row = 0; row < taps_.rows; ++row) {
        const auto shape = std::span(templates[row / template_rank].shapes)
                               .subspan(row % template_rank * basis_size);
        std::ranges::copy(model.basis.waveform(shape), taps_[row].begin());
    }
}

void Matcher::send(const Band& band, Size sample) {
    const Model& model = lane_->model();
    const auto members = templates_.subspan(band.begin, band.halo_end - band.begin);
    const Size until = model.motion.next_change(sample);
    const auto [sent_band, sent_until] = std::exchange(sent_, {band.begin, until});
    if (sent_band != band.begin) {
        std::vector<int> homes;
        std::vector<float> shapes;
        std::vector<int> firsts(model.contacts() + 1);
        for (const Template& one : members) {
            ++firsts[model.near.places[one.home] + 1];
            homes.push_back(one.home);
            shapes.insert(shapes.end(), one.shapes.begin(), one.shapes.end());
        }
        lane_->put("homes", homes);
        std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());
        lane_->put("templates by place", firsts);
        lane_->put("shapes", shapes);
        const Size per_template = template_rank * taps_.width;
        lane_->put("taps", std::span(taps_.values)
                               .subspan(band.begin * per_template, members.size() * per_template));
    }
    if (sent_band != band.begin || sent_until != until) {
        Table<float> footprints(std::ssize(members), Size{model.near.width()} * template_rank);
        std::vector<float> energies;
        for (Size k = 0; k < footprints.rows; ++k) {
            members[k].footprint_at(model.motion, model.shift_um(sample, members[k].home),
                                    footprints[k]);
            energies.push_back(dot(footprints[k], footprints[k]));
        }
        lane_->put("footprints", footprints.values);
        lane_->put("energies", energies);
    }
}

void Matcher::pursue(const Batch& batch, const Band& band, std::vector<Spike>& spikes) const {
    const Model& model = lane_->model();
    const Timing& timing = model.timing;
    Device& device = lane_->device();
    const BandView view{band.halo_end - band.begin,      band.end - band.begin,
                        lane_->get<int>("homes"),        lane_->get<int>("templates by place"),
                        lane_->get<float>("footprints"), lane_->get<float>("shapes"),
                        lane_->get<float>("energies")};
    const Scoring scoring{.in = batch.data,
                          .out = {lane_->get<float>("scores"), batch.data.length},
                          .rows = view.count,
                          .contacts = lane_->neighbours(),
                          .lists = view.homes,
                          .weights = view.footprints,
                          .taps = lane_->get<float>("taps"),
                          .taps_per_row = template_rank * tap_count(model),
                          .tap_count = tap_count(model),
                          .centre = timing.before};
    launch_teams(device, "score templates", scoring.tasks(), scoring);

    // The batch's own segments, and one more on each side.
    const int first = (batch.begin() / timing.segment) - 1;
    const int segments = static_cast<int>(ceil_div(batch.end(), timing.segment)) + 1 - first;
    Pursuit pursuit{
        .data = batch.data,
        .scores = {.rows = scoring.out,
                   .band = view,
                   .neighbours = lane_->neighbours(),
                   .rivals = {lane_->get<int>("rivals"),
                              static_cast<int>(2 * model.near.rivals.width)},
                   .correlations = lane_->get<float>("the basis' correlations"),
                   .contacts = model.contacts(),
                   .lags = timing.lags,
                   .least_gain = static_cast<float>(std::pow(model.settings->match_threshold, 2))},
        .basis = lane_->basis(),
        .window = timing.window,
        .before = timing.before,
        .start = first * timing.segment,
        .settles = false,
        .workspace = lane_->get<float>("the pursuit's workspace"),
        .found = lane_->get<Spike>("matches"),
        .capacity = segment_capacity,
        .counts = lane_->get<int>("matches by segment")};
    Table<int> counts(segments, 2);
    Table<Spike> found(segments, segment_capacity);
    // A segment that ran out of room goes on, up to a spike on each contact every half window.
    Size rounds =
        1 + (Size{2} * model.contacts() * timing.segment / timing.window / segment_capacity);
    for (bool full = true; full && rounds >= 0; --rounds) {
        device.monitor().poll();
        device.set_bytes(pursuit.found, 0, std::ssize(found.values) * Size{sizeof(Spike)});
        for (const bool settles : {false, true}) {
            pursuit.settles = settles;
            launch_teams(device, "pursue matches", (segments + (settles ? 0 : 1)) / 2, pursuit);
        }
        lane_->fetch(pursuit.counts, std::span(counts.values));
        lane_->fetch(pursuit.found, std::span(found.values));
        full = false;
        for (int segment = 0; segment < segments; ++segment) {
            full |= counts[segment][1] != 0;
            for (Spike spike : found[segment].first(counts[segment][0])) {
                spike.source += band.begin;
                if (spike.time >= batch.begin() && spike.time < batch.end()) {
                    spikes.push_back(spike);
                }
            }
        }
    }
}

std::vector<Spike> Matcher::match(const Batch& batch) {
    std::vector<Spike> spikes;
    const Model& model = lane_->model();
    if (const Size until = model.motion.next_change(batch.own.begin);
        std::exchange(shaped_until_, until) != until) {
        waveforms_.clear();
        for (const Template& one : templates_) {
            waveforms_.push_back(
                one.waveform_at(model.motion, model.shift_um(batch.own.begin, one.home)));
        }
    }
    for (const Band& band : bands_) {
        send(band, batch.own.begin);
        pursue(batch, band, spikes);
    }
    sort_by_time(spikes);
    return spikes;
}

void Matcher::restore(std::span<const Spike> spikes, int contacts, int shapes,
                      std::span<float> features) const {
    parallel_ranges(std::ssize(spikes), 1024, [&](Size begin, Size end) {
        for (Size i = begin; i < end; ++i) {
            const Waveform& own = waveforms_[spikes[i].source];
            // All the shapes of all the contacts are one run.
            const int runs = shapes == basis_size ? 1 : contacts;
            const Size length = Size{contacts} * shapes / runs;
            for (int n = 0; n < runs; ++n) {
                add_scaled(features.subspan(((i * runs) + n) * length, length), spikes[i].amplitude,
                           std::span(own.values).subspan(Size{n} * basis_size));
            }
        }
    });
}

}  // namespace anysize::spikes
