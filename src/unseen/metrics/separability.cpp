#include "unseen/metrics/separability.h"

#include <numeric>

#include "unseen/metrics/knn_index.h"
#include "unseen/metrics/nmi.h"
#include "unseen/metrics/probe.h"

namespace unseen {
namespace {

struct Index;

/// One index on one set of rows, at any layer.
struct Trial {
  const Index* index = nullptr;
  Indices kept;  ///< Positions among the rows that were offered.
  Labels labels;
  Indices folds;
  const SeparabilityOptions* options = nullptr;
  uint64_t seed = 0;
  std::vector<Estimate> estimates;
  std::vector<LayerScore> scores;
};

struct Index {
  IndexInfo info;
  int64_t least_groups;  ///< That a class needs.
  double (*chance)(const Labels&);
  Estimate (*score)(const at::Tensor& x, const Trial& trial, Json& details);
  bool uses_folds = false;
};

Estimate score_nmi(const at::Tensor& x, const Trial& trial, Json& details) {
  const std::vector<Clustering> restarts =
      kmeans(x, std::clamp(trial.options->clusters, trial.labels.class_count, trial.labels.size()),
             trial.options->restarts, trial.seed);
  details["inertia"] = restarts.front().inertia;
  for (const Clustering& restart : restarts)
    details["restarts"].push_back(nmi(restart.clusters, trial.labels.classes).value);
  return nmi(restarts, trial.labels);
}

const std::vector<Index>& indices() {
  static const std::vector<Index> all = {
      {{"nmi", "NMI", "How well k-means clusters, found without labels, agree with the classes"},
       1,
       chance_nmi,
       score_nmi},
      {{"knn", "kNN index",
        "The share of an image's nearest neighbours that are of its class, with k = class size - 1"},
       2,
       chance_knn_index,
       [](const at::Tensor& x, const Trial& trial, Json&) {
         return knn_index(x, trial.labels, trial.options->neighbours);
       }},
      {{"probe", "probe accuracy", "The accuracy of a linear classifier on images that it was not fitted to"},
       2,
       chance_accuracy,
       [](const at::Tensor& x, const Trial& trial, Json&) { return probe_accuracy(x, trial.labels, trial.folds); },
       /*uses_folds=*/true}};
  return all;
}

Indices probe_folds(const Labels& labels, const SeparabilityOptions& options, uint64_t seed) {
  if (!options.probe_split) return assign_folds(labels, options.folds, Random(seed, "folds"));
  const auto [fitted, tested] = *options.probe_split;
  const int64_t unit = std::gcd(fitted, tested);
  const int64_t parts = (fitted + tested) / unit;
  Indices folds = assign_folds(labels, parts, Random(seed, "folds"));
  // Spread over the parts, since the first ones fill up first.
  for (int64_t& fold : folds) fold = fold * (tested / unit) % parts < tested / unit ? 0 : -1;
  return folds;
}

Indices small_classes(const Labels& labels, int64_t least_groups) {
  const Indices groups = labels.groups_per_class();
  return indices_where(labels.class_count, [&](int64_t label) { return groups[label] < least_groups; });
}

Trial plan_trial(const Index& index, const Labels& labels, const Indices& offered, int64_t depth,
                 const SeparabilityOptions& options, uint64_t seed) {
  const Labels among = labels.subset(offered);
  const Indices groups = among.groups_per_class();
  Indices kept = gathered(
      offered, indices_where(among.size(), [&](int64_t i) { return groups[among.classes[i]] >= index.least_groups; }));
  if (index.uses_folds && options.probe_split) {
    Random(seed, "probe split").shuffle(kept);
    kept.resize(std::min<size_t>(kept.size(), options.probe_split->at(0) + options.probe_split->at(1)));
    std::ranges::sort(kept);
  }
  Trial trial = {&index, kept, labels.subset(kept), {}, &options, seed};
  trial.folds = probe_folds(trial.labels, options, seed);
  trial.estimates.resize(depth);
  trial.scores.resize(depth);
  return trial;
}

/// `rows` says where among the layer's `values` the rows that were offered are.
void run_trial(Trial& trial, int64_t layer, const at::Tensor& values, const Indices& rows) {
  LayerScore& score = trial.scores[layer];
  const at::Tensor x =
      trial.labels.size() == values.size(0) ? values : values.index_select(0, to_tensor(gathered(rows, trial.kept)));
  trial.estimates[layer] = trial.index->score(x, trial, score.details);
  score.value = trial.estimates[layer].value;
  score.interval = confidence_interval(trial.estimates[layer], trial.labels);
}

const Index& find_index(const std::string& name) {
  return *std::ranges::find(indices(), name, [](const Index& index) { return index.info.name; });
}

}  // namespace

void SeparabilityOptions::describe(Fields& fields) {
  Strings names;
  for (const Index& index : indices()) names.push_back(index.info.name);
  fields.add("rank_by", &rank_by, "The index that names the best layer").one_of(names);
  fields.add("restarts", &restarts, "k-means restarts").between(1, 1000);
  fields.add("folds", &folds, "Cross-validation folds of the probe").between(2, 100);
  fields.add("neighbours", &neighbours, "A fixed k for the kNN index; by default each class's size - 1");
}

std::vector<IndexInfo> separability_indices() {
  std::vector<IndexInfo> infos(indices().size());
  std::ranges::transform(indices(), infos.begin(), &Index::info);
  return infos;
}

IndexInfo separability_index(const std::string& name) { return find_index(name).info; }

bool can_score(const Labels& labels) { return labels.class_count - std::ssize(small_classes(labels, 2)) >= 2; }

LayerScore score_index(const std::string& name, const at::Tensor& x, const Labels& labels,
                       const SeparabilityOptions& options, uint64_t seed) {
  const Indices rows = first_indices(labels.size());
  Trial trial = plan_trial(find_index(name), labels, rows, 1, options, seed);
  run_trial(trial, 0, x, rows);
  return trial.scores.front();
}

Separability score_layers(const std::vector<at::Tensor>& layers, const Indices& rows, const Labels& labels,
                          const SeparabilityOptions& options, const Runtime& runtime, const std::string& task) {
  const int64_t depth = std::ssize(layers);
  const auto plan = [&](const Index& index, const Indices& offered) {
    return plan_trial(index, labels, offered, depth, options, runtime.seed);
  };
  const auto run = [&](Trial& trial, int64_t layer) { run_trial(trial, layer, layers[layer], rows); };

  Separability result;
  std::vector<Trial> trials;
  for (const Index& index : indices()) {
    if (index.info.name == options.rank_by) result.ranking_curve = trials.size();
    trials.push_back(plan(index, first_indices(labels.size())));
  }
  result.halves = assign_folds(labels, 2, Random(runtime.seed, "halves"));
  const auto half = [&](int64_t which) {
    return indices_where(labels.size(), [&](int64_t row) { return result.halves[row] == which; });
  };
  const bool can_halve = can_score(labels.subset(half(0))) && can_score(labels.subset(half(1)));
  if (can_halve) trials.push_back(plan(indices()[result.ranking_curve], half(0)));

  const int64_t jobs = std::ssize(trials) * depth;
  Progress progress(runtime.progress, {.task = task, .unit = "score", .total = jobs});
  runtime.for_each(jobs, [&](int64_t job) {
    run(trials[job % trials.size()], depth - 1 - job / std::ssize(trials));  // The widest layers tend to be last.
    progress.advance();
  });

  if (can_halve) {
    const int64_t chosen = rank(trials.back().estimates, trials.back().labels).best;
    Trial other = plan(indices()[result.ranking_curve], half(1));
    runtime.for_each(1, [&](int64_t) { run(other, chosen); });
    result.held_out = {chosen, trials.back().scores[chosen].value, other.scores[chosen]};
    trials.pop_back();
  }
  result.folds.assign(labels.size(), -1);
  for (const Trial& trial : trials) {
    const Index& index = *trial.index;
    IndexCurve& curve = result.curves.emplace_back(
        IndexCurve{index.info.name, index.info.title, index.chance(trial.labels),
                   small_classes(labels, index.least_groups), trial.scores, rank(trial.estimates, trial.labels)});
    const double alpha = usual_alpha / static_cast<double>(depth);
    curve.beats_chance =
        confidence_interval(trial.estimates[curve.ranking.best], trial.labels, alpha).low > curve.chance;
    if (curve.name == "knn") curve.ceiling = knn_index_ceiling(trial.labels, options.neighbours);
    if (!index.uses_folds) continue;
    for (size_t i = 0; i < trial.kept.size(); ++i) result.folds[trial.kept[i]] = trial.folds[i];
  }
  return result;
}

}  // namespace unseen
