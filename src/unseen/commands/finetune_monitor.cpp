#include "unseen/commands/finetune_monitor.h"

#include "unseen/commands/layers_report.h"
#include "unseen/core/format.h"
#include "unseen/data/augmentation.h"

namespace unseen {

Features FinetuneMonitor::pass(const Dataset& part, Journal& journal) const {
  PassRequest request = {pooled_layers(model.info(), pooling), /*logits=*/!outputs.empty()};
  request.is_transient = data.train != nullptr;
  if (!augmentations.empty()) {
    request.framing = [&](const Sample& sample) {
      return augment(sample.tensors.at("image"), augmentations, model.info().recipe,
                     Random(context.runtime.seed, sample.name));
    };
  }
  Features features = context.features(model, part, request);
  features.drop_redundant_embedding();
  for (const Skipped& sample : features.catalog.skipped) journal.skipped[sample.name] = sample.reason;
  if (!can_score(labels_of(features.catalog))) {
    throw Error(part.catalog().source, "too few images are left to score. " + skipped_note(features.catalog),
                "mend those files");
  }
  for (const char* key : {"revision", "architecture", "preprocessing", "pooling", "device"})
    journal.facts["run"][key] = features.origin[key];
  return features;
}

Json FinetuneMonitor::scores(const Features& features, int64_t clusters) const {
  SeparabilityOptions options = scoring;
  options.clusters = clusters;
  ScoredClasses part = {.rows = first_indices(features.catalog.size()), .catalog = features.catalog};
  part.scores =
      score_layers(features.values(), part.rows, labels_of(part.catalog), options, context.runtime, "Scoring layers");
  Json values = {{"samples", part.catalog.size()}, {"precision", features.origin["precision"]}};
  values.update(score_values(part, features.layers));
  return values;
}

void FinetuneMonitor::keep_if_best(Json& entry, Journal& journal) const {
  const Features features = pass(*data.choosing, journal);
  const double score = data.unseen ? best_score(scores(features, 0), scoring.rank_by).value.get<double>()
                                   : head_accuracy(features, outputs).value;
  entry["choosing_score"] = score;
  if (journal.facts.contains("best") && score <= journal.facts["best"]["choosing_score"]) return;
  folder.save_model(model, folder.best_model());
  journal.facts["best"] = {{"step", journal.step()}, {"choosing_score", score}};
}

void FinetuneMonitor::operator()(Journal& journal) const {
  Json entry = {{"step", journal.step()}, {"loss", nullptr}, {"accuracy", nullptr},
                {"interval", nullptr},    {"seen", nullptr}, {"unseen", nullptr}};
  if (journal.step() > 0) {
    entry["loss"] =
        mean_of({journal.losses.begin() + journal.history.back()["step"].get<int64_t>(), journal.losses.end()}).value;
  }
  if (data.seen) {
    const Features features = pass(*data.seen, journal);
    if (!outputs.empty() && (journal.step() > 0 || !head_is_new)) {
      const Rate rate = head_accuracy(features, outputs);
      entry.update({{"accuracy", rate.value}, {"interval", rate.interval}});
    }
    entry["seen"] = scores(features, seen_clusters);
  }
  if (data.unseen) entry["unseen"] = scores(pass(*data.unseen, journal), 0);
  if (data.choosing && journal.step() > 0) keep_if_best(entry, journal);
  journal.history.push_back(entry);
}

}  // namespace unseen
