#include "unseen/commands/shift/depth.h"

#include <ATen/ops/cat.h>

#include "unseen/metrics/drift.h"

namespace unseen::shift {
namespace {

constexpr int64_t most_compared = 1000;
constexpr size_t fewest_compared = 10;
constexpr size_t most_specimens = 100;

/// The features of those places of a side.
at::Tensor features_at(const Side& side, size_t layer, const Indices& places) {
  return side.run->features.layers[layer].values.index_select(0, to_tensor(gathered(side.rows, places)));
}

/// The places of each class among those offered, in random order.
std::map<int64_t, Indices> by_class(const Side& side, Indices places, uint64_t seed) {
  Random(seed, "depth").shuffle(places);
  std::map<int64_t, Indices> members;
  for (const int64_t place : places) members[side.truth[place]].push_back(place);
  return members;
}

/// Places on either side that are of the same classes, so that only the shift tells the sides apart.
struct Matched {
  Indices clean;
  Indices shifted;
};

/// Classes take turns at giving two images a side; or one, if hardly any have two.
Matched match(const Comparison& comparison, uint64_t seed) {
  Matched matched;
  if (comparison.is_paired) {
    matched.clean = first_indices(comparison.clean.labels.size());
    Random(seed, "depth").shuffle(matched.clean);
    matched.clean.resize(std::min<size_t>(matched.clean.size(), most_compared));
    return {matched.clean, matched.clean};
  }
  auto clean = by_class(comparison.clean, first_indices(comparison.clean.labels.size()), seed);
  auto shifted = by_class(comparison.shifted, first_indices(comparison.shifted.labels.size()), seed + 1);
  for (const size_t least : {2, 1}) {
    matched = {};
    for (size_t taken = 0, before = 1; before != matched.clean.size(); taken = std::max(taken + 1, least)) {
      before = matched.clean.size();
      const size_t end = std::max(taken + 1, least);
      for (const auto& [label, places] : clean) {
        if (std::min(places.size(), shifted[label].size()) < end || matched.clean.size() >= most_compared) continue;
        matched.clean.insert(matched.clean.end(), &places[taken], &places[end - 1] + 1);
        matched.shifted.insert(matched.shifted.end(), &shifted[label][taken], &shifted[label][end - 1] + 1);
      }
    }
    if (matched.clean.size() >= fewest_compared) break;
  }
  return matched;
}

/// The sides as two classes. An image and its copy share a group, so that no probe is tested on what it has seen.
Labels side_labels(const Comparison& comparison, const Matched& matched) {
  Indices sides(matched.clean.size(), 0);
  sides.resize(2 * sides.size(), 1);
  Indices groups = gathered(comparison.clean.labels.groups, matched.clean);
  for (const int64_t place : matched.shifted)
    groups.push_back(comparison.shifted.labels.groups[place] +
                     (comparison.is_paired ? 0 : comparison.clean.labels.group_count));
  return Labels(sides, groups);
}

Specimens specimens_of(const Side& side, Indices places, size_t depth) {
  places.resize(std::min(places.size(), most_specimens));
  Specimens specimens = {side.run->data};
  for (const int64_t place : places) specimens.names.push_back(side.name(place));
  for (size_t layer = 0; layer < depth; ++layer) specimens.layers.push_back(features_at(side, layer, places));
  return specimens;
}

}  // namespace

std::string Depth::steepest(double sign) const {
  std::string name;
  double most = 0;
  std::optional<double> before;
  for (const LayerShift& layer : layers) {
    if (before && layer.moved && sign * (*layer.moved - *before) > most) {
      most = sign * (*layer.moved - *before);
      name = layer.name;
    }
    before = layer.moved;
  }
  return name;
}

Json Depth::values() const {
  Json values = Json::object();
  for (const auto& [key, sign] : {std::pair("amplified_by", 1), std::pair("reduced_by", -1)})
    values[key] = steepest(sign).empty() ? Json() : Json(steepest(sign));
  for (const LayerShift& layer : layers) {
    values["layers"].push_back({{"name", layer.name},
                                {"moved", or_null(layer.moved)},
                                {"told_apart", or_null(layer.told_apart)},
                                {"clean_probe", or_null(layer.clean_probe)},
                                {"shifted_probe", or_null(layer.shifted_probe)}});
  }
  return values;
}

Depth DepthGauge::measure(const Comparison& comparison) {
  const Features& clean = comparison.clean.run->features;
  Features steps = {.layers = clean.layers, .origin = clean.origin};
  steps.drop_redundant_embedding();
  const Matched matched = match(comparison, runtime_.seed);
  const Labels sides = side_labels(comparison, matched);
  const Indices folds = assign_folds(sides, 2, Random(runtime_.seed, "sides"));
  const bool can_tell = matched.clean.size() >= fewest_compared && std::ranges::min(sides.groups_per_class()) >= 4;
  Labels classes(gathered(comparison.clean.truth, matched.clean));
  if (std::ranges::min(classes.class_sizes()) < 2) classes = Labels(Indices(classes.size()));

  Depth depth;
  depth.layers.resize(steps.layers.size());
  runtime_.for_each(std::ssize(depth.layers), [&](int64_t i) {
    LayerShift& layer = depth.layers[i] = {steps.layers[i].name};
    const at::Tensor before = features_at(comparison.clean, i, matched.clean);
    const at::Tensor after = features_at(comparison.shifted, i, matched.shifted);
    layer.moved = comparison.is_paired ? paired_drift(before, after) : class_drift(before, after, classes);
    if (can_tell) layer.told_apart = probe_accuracy(at::cat({before, after}), sides, folds).value;
  });
  add_clean_probes(comparison, depth.layers);
  depth.clean = specimens_of(comparison.clean, matched.clean, depth.layers.size());
  depth.shifted = specimens_of(comparison.shifted, matched.shifted, depth.layers.size());
  return depth;
}

void DepthGauge::add_clean_probes(const Comparison& comparison, std::vector<LayerShift>& layers) {
  constexpr size_t most_classes = 50;
  const Side& clean = comparison.clean;
  const Indices halves = assign_folds(clean.labels, 2, Random(runtime_.seed, "clean probe"));
  const auto half = [&](int64_t which) {
    return by_class(clean, indices_where(clean.labels.size(), [&](int64_t i) { return halves[i] == which; }),
                    runtime_.seed);
  };
  auto fitting = half(0);
  auto testing = half(1);
  auto shifted = comparison.is_paired
                     ? testing
                     : by_class(comparison.shifted, first_indices(comparison.shifted.labels.size()), runtime_.seed);
  Indices classes;
  for (const auto& [label, places] : testing) {
    if (fitting.contains(label)) classes.push_back(label);
  }
  Random(runtime_.seed, "probe classes").shuffle(classes);
  classes.resize(std::min(classes.size(), most_classes));
  if (classes.size() < 2) return;
  struct Part {
    Indices places;
    Indices labels;
  };
  const auto part_of = [&](std::map<int64_t, Indices>& members) {
    Part part;
    for (int64_t label = 0; label < std::ssize(classes); ++label) {
      const Indices& places = members[classes[label]];
      part.places.insert(part.places.end(), places.begin(),
                         places.begin() + std::min(std::ssize(places), most_compared / std::ssize(classes)));
      part.labels.resize(part.places.size(), label);
    }
    return part;
  };
  const Part fitted = part_of(fitting);
  const Part clean_test = part_of(testing);
  const Part shifted_test = part_of(shifted);
  if (clean_test.places.size() < fewest_compared) return;
  if (fitted_run_ != clean.run || fitted_rows_ != gathered(clean.rows, fitted.places)) probes_.clear();
  fitted_run_ = clean.run;
  fitted_rows_ = gathered(clean.rows, fitted.places);
  probes_.resize(layers.size());
  runtime_.for_each(std::ssize(layers), [&](int64_t i) {
    if (!probes_[i])
      probes_[i] = std::make_unique<Probe>(features_at(clean, i, fitted.places), fitted.labels, std::ssize(classes));
    const auto accuracy_on = [&](const Side& side, const Part& part) {
      return to_tensor(probes_[i]->predict(features_at(side, i, part.places)))
          .eq(to_tensor(part.labels))
          .mean(at::kDouble)
          .item<double>();
    };
    layers[i].clean_probe = accuracy_on(clean, clean_test);
    layers[i].shifted_probe = accuracy_on(comparison.shifted, shifted_test);
  });
}

}  // namespace unseen::shift
