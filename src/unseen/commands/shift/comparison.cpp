#include "unseen/commands/shift/comparison.h"

#include <set>

namespace unseen::shift {
namespace {

Indices truth_of(const Run& run, const Judge& judge) {
  return gathered(judge.classes_of(run.features.catalog), run.features.catalog.labels);
}

Labels labels_at(const Run& run, const Indices& rows, const Indices& truth) {
  const Indices& groups = run.features.catalog.groups;
  return Labels(truth, groups.empty() ? groups : gathered(groups, rows));
}

}  // namespace

SharedRun run_on(const Pass& pass, const SharedData& data, const std::string& name) {
  return std::make_shared<const Run>(data, pass.run(*data, name));
}

Side::Side(SharedRun judged, Indices chosen, const Judge& judge, const Indices& allowed)
    : run(std::move(judged)),
      rows(std::move(chosen)),
      truth(gathered(truth_of(*run, judge), rows)),
      labels(labels_at(*run, rows, truth)) {
  const Indices outputs = allowed.empty() ? first_indices(judge.outputs()) : allowed;
  const at::Tensor scores = judge.scores(run->features);
  predictions = gathered(predict(scores, Indices(scores.size(0), outputs.front()), outputs), rows);
  for (size_t i = 0; i < rows.size(); ++i) right.push_back(judge.class_of(predictions[i].output) == truth[i] ? 1 : 0);
}

Json Gap::values() const {
  return {{"accuracy", shifted.value},    {"interval", shifted.interval},  {"gap", gap.value},
          {"gap_interval", gap.interval}, {"clean_accuracy", clean.value}, {"clean_interval", clean.interval}};
}

Gap Comparison::gap() const {
  const Rate before = clean.accuracy();
  const Rate after = shifted.accuracy();
  return {before, after,
          is_paired ? paired_difference(clean.right, shifted.right, clean.labels) : difference(before, after)};
}

Comparison Comparison::among(const Judge& judge, const Indices& allowed) const {
  Comparison narrowed = *this;
  narrowed.clean = Side(clean.run, clean.rows, judge, allowed);
  narrowed.shifted = Side(shifted.run, shifted.rows, judge, allowed);
  if (is_paired) narrowed.shifted.labels = clean.labels;
  return narrowed;
}

Comparison compare(const SharedRun& clean, const SharedRun& shifted, const Alignment& alignment, const Judge& judge,
                   const Indices& allowed) {
  const Catalog& catalog = shifted->features.catalog;
  const Indices clean_truth = truth_of(*clean, judge);
  Indices truth = truth_of(*shifted, judge);
  for (int64_t row = 0; row < catalog.size(); ++row) {
    if (std::ranges::binary_search(alignment.barred, catalog.names[row])) truth[row] = no_label;
  }
  const auto competes = [&](int64_t label) {
    return label != no_label && (allowed.empty() || std::ranges::binary_search(allowed, label));
  };
  Indices clean_rows;
  Indices rows;
  if (alignment.partners.empty()) {
    const auto rows_among = [&](const Indices& own, const Indices& other) {
      const std::set<int64_t> classes(other.begin(), other.end());
      return indices_where(std::ssize(own),
                           [&](int64_t row) { return competes(own[row]) && classes.contains(own[row]); });
    };
    clean_rows = rows_among(clean_truth, truth);
    rows = rows_among(truth, clean_truth);
  } else {
    const Strings& offered = alignment.data->catalog().names;
    const Strings& names = clean->features.catalog.names;
    for (int64_t row = 0; row < catalog.size(); ++row) {
      const std::string& partner =
          alignment.partners[std::ranges::lower_bound(offered, catalog.names[row]) - offered.begin()];
      const auto place = std::ranges::lower_bound(names, partner);
      if (place == names.end() || *place != partner || !competes(truth[row])) continue;
      clean_rows.push_back(place - names.begin());
      rows.push_back(row);
    }
  }
  if (rows.empty()) {
    if (!alignment.barred.empty())
      throw Error(catalog.source, "its images are copies of those that the probe is fitted to",
                  "give other images, or fit the probe to others with --train");
    throw Error(catalog.source, "none of its images can be compared with a clean one",
                allowed.empty() ? "give both sides images of the same classes"
                                : "give it another name, since its classes are not that benchmark's");
  }
  Side before(clean, clean_rows, judge, allowed);
  Side after(shifted, rows, judge, allowed);
  if (!alignment.partners.empty()) after.labels = before.labels;  // Copies are in the groups of their originals.
  return {std::move(before), std::move(after), !alignment.partners.empty()};
}

}  // namespace unseen::shift
