#include "spikes/found.hpp"

#include "runtime/system/os.hpp"
#include "runtime/system/threads.hpp"

namespace anysize::spikes {

Found::Found(const Model& model, const MatchPlan& plan, std::span<const Template> templates)
    : model_(&model), store_(*model.session, "the spikes"), epochs_(model.timing.epochs()) {
    const bool saves = model.settings->preprocessed.has_value();
    if (saves) {
        model.journal->keep_output_of(*model.settings->preprocessed);
    }
    run_shared_pass(
        model, "Matching templates", model.record_name("spikes"), plan.pass,
        model.timing.all_epochs(), saves ? Step::corrected : Step::flattened,
        std::bind_front(&Found::exchange, this), [&](Lane& lane) {
            return [&, matcher = Matcher(lane, templates, plan.bands)](Batch& batch) mutable {
                if (saves) {
                    save_preprocessed(lane, batch);
                    lane.flatten(batch);
                }
                count_blanks(lane, batch);
                epochs_[batch.stretch].runs.push_back(describe(lane, batch, matcher));
            };
        });
}

void Found::exchange(Archive& archive, Range epochs) {
    PageBudget pages(*model_->session);
    for (Epoch& epoch : std::span(epochs_).subspan(epochs.begin, epochs.size())) {
        archive(epoch.blanks, epoch.flat_blocks);
        epoch.runs.resize(archive.number(std::ssize(epoch.runs)));
        for (Run& run : epoch.runs) {
            store_.exchange(archive, run.spikes);
            store_.exchange(archive, run.features);
            pages.touch(static_cast<Size>(run.spikes.size_bytes() + run.features.size_bytes()));
        }
    }
    if (const auto& saved = model_->settings->preprocessed) {
        const Timing& timing = model_->timing;
        model_->journal->result(
            *model_->session, archive,
            saved->slice(0, timing.samples_of(epochs.begin).begin - timing.range.begin,
                         timing.samples_of(epochs.end - 1).end - timing.range.begin));
    }
}

void Found::save_preprocessed(const Lane& lane, const Batch& batch) const {
    Session& session = *model_->session;
    const Size first = batch.own.begin - model_->timing.range.begin;
    const Size length = batch.end() - batch.begin();
    const Tensor rows =
        Tensor::of(session.job().host().allocate("preprocessed samples", Type::float32,
                                                 model_->contacts() * length),
                   {model_->contacts(), length});
    lane.read_rows(batch, [&](int contact, Size start, std::span<const float> values) {
        std::ranges::copy(values, rows.as<float>() + (contact * length) + start);
    });
    const Tensor target = model_->settings->preprocessed->slice(0, first, first + length);
    parallel_ranges(length, 256, [&](Size begin, Size end) {
        for (Size t = begin; t < end; ++t) {
            for (int c = 0; c < model_->contacts(); ++c) {
                target.as<float>()[(t * target.strides[0]) + (c * target.strides[1])] =
                    rows.as<float>()[(c * length) + t];
            }
        }
    });
    if (!target.mapping.empty()) {
        os::drop_pages(target.mapping.data(), std::ssize(target.mapping));
    }
}

void Found::count_blanks(const Lane& lane, const Batch& batch) {
    const std::vector<int> blocks = lane.flat_blocks();
    Epoch& epoch = epochs_[batch.stretch];
    for (const int c : model_->near.usable) {
        if (blocks[c] > 0) {
            epoch.flat_blocks.resize(blocks.size());
            epoch.flat_blocks[c] += blocks[c];
        }
    }
    std::array<Size, mark::blank + 1> counts{};
    for (const std::uint8_t marked : lane.marks(batch)) {
        ++counts[marked & mark::blank];
    }
    for (unsigned marked = 1; marked <= mark::blank; ++marked) {
        ((marked & mark::excluded) != 0 ? epoch.blanks.excluded
         : (marked & mark::flat) != 0   ? epoch.blanks.flat
                                        : epoch.blanks.artifacts) += counts[marked];
    }
}

Found::Run Found::describe(const Lane& lane, const Batch& batch, Matcher& matcher) {
    const Model& model = *model_;
    const std::vector<Spike> spikes = matcher.match(batch);
    const Size width = Size{contacts()} * phy_shapes;
    const Run run{store_.take<FoundSpike>(std::ssize(spikes)),
                  store_.take<float>(std::ssize(spikes) * width)};
    extract_features(lane, batch, spikes, contacts(), phy_shapes, run.features);
    matcher.restore(spikes, contacts(), phy_shapes, run.features);
    const std::vector<float> references = lane.references_at(batch, spikes, 0.15);
    parallel_ranges(std::ssize(spikes), 256, [&](Size begin, Size end) {
        for (Size i = begin; i < end; ++i) {
            const Spike& spike = spikes[i];
            const Waveform& own = matcher.waveform(spike.source);
            // The centre of the spike's products with its template.
            const Contact& home = model.probe()[spike.contact];
            const std::span<const int> near =
                listed(model.near.neighbours[spike.contact].first(contacts()));
            std::array<float, 3> sums{1e-20F};
            for (int n = 0; n < std::ssize(near); ++n) {
                const float weight = std::max(
                    dot(run.features.subspan((i * width) + (Size{n} * phy_shapes), phy_shapes),
                        own.on(n)),
                    0.0F);
                sums[0] += weight;
                sums[1] += weight * (model.probe()[near[n]].x_um - home.x_um);
                sums[2] += weight * (model.probe()[near[n]].y_um - home.y_um);
            }
            run.spikes[i] = {batch.origin + spike.time,
                             spike.source,
                             spike.amplitude * std::sqrt(dot(own.values, own.values)),
                             home.x_um + (sums[1] / sums[0]),
                             home.y_um + (sums[2] / sums[0]),
                             spike.amplitude,
                             references[i]};
        }
    });
    return run;
}

void Found::for_each(const std::function<void(const FoundSpike&, const float*)>& visit) const {
    PageBudget pages(*model_->session);
    for (const Run& run : epochs_ | std::views::transform(&Epoch::runs) | std::views::join) {
        model_->session->monitor().poll();
        for (std::size_t i = 0; i < run.spikes.size(); ++i) {
            visit(run.spikes[i], &run.features[i * contacts() * phy_shapes]);
        }
        pages.touch(static_cast<Size>(2 * (run.spikes.size_bytes() + run.features.size_bytes())));
    }
}

void Found::report_blanks(Sorting& sorting) const {
    sorting.flat_on_contacts.assign(model_->contacts(), 0);
    for (const Epoch& epoch : epochs_) {
        for (std::size_t c = 0; c < epoch.flat_blocks.size(); ++c) {
            sorting.flat_on_contacts[c] += Size{epoch.flat_blocks[c]} * fault_block;
        }
        sorting.flat_samples += epoch.blanks.flat;
        sorting.artifact_samples += epoch.blanks.artifacts;
        sorting.excluded_samples += epoch.blanks.excluded;
    }
}

}  // namespace anysize::spikes
