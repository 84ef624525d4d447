#include "unseen/commands/shift/outcome.h"

#include <set>

#include "unseen/core/format.h"

namespace unseen::shift {
namespace {

std::vector<Mistake> mistakes_in(const Comparison& comparison) {
  constexpr size_t most = 12;
  const Side& shifted = comparison.shifted;
  const Catalog& catalog = shifted.run->features.catalog;
  Indices wrong = indices_where(shifted.labels.size(), [&](int64_t i) {
    return shifted.right[i] == 0 && (!comparison.is_paired || comparison.clean.right[i] == 1);
  });
  std::ranges::stable_sort(wrong, std::greater(), [&](int64_t i) { return shifted.predictions[i].confidence; });
  wrong.resize(std::min(wrong.size(), most));
  std::vector<Mistake> mistakes;
  for (const int64_t i : wrong) {
    Mistake& mistake = mistakes.emplace_back(shifted.name(i), catalog.classes[catalog.labels[shifted.rows[i]]],
                                             shifted.predictions[i]);
    if (!comparison.is_paired) continue;
    mistake.clean_name = comparison.clean.name(i);
    mistake.clean_prediction = comparison.clean.predictions[i];
  }
  return mistakes;
}

}  // namespace

Outcome::Outcome(const ShiftedSet& set, const Comparison& comparison, const Judge& judge, const Indices& allowed)
    : name(set.name),
      condition(set.condition),
      is_generated(set.is_generated),
      gap(comparison.gap()),
      clean(comparison.clean.run),
      mistakes(mistakes_in(comparison)) {
  const Side& shifted = comparison.shifted;
  const Catalog& catalog = shifted.run->features.catalog;
  values = {{"name", name}, {"kind", set.kind}};
  if (condition.corruption != nullptr)
    values.update({{"corruption", condition.corruption->name}, {"severity", condition.severity}});
  values.update(gap.values());
  values.update({{"samples", shifted.rows.size()},
                 {"clean_samples", comparison.clean.rows.size()},
                 {"class_count", shifted.labels.class_count},
                 {"outputs", allowed.empty() ? judge.outputs() : std::ssize(allowed)},
                 {"paired", comparison.is_paired},
                 {"generated", set.is_generated}});
  for (int64_t i = 0; condition.corruption == nullptr && i < shifted.labels.size(); ++i)
    answers[shifted.name(i)] = shifted.right[i];
  if (comparison.is_paired) {
    clean_rows = comparison.clean.rows;
    right = shifted.right;
    const auto flips_to = [&](double now) {
      return indices_where(std::ssize(right),
                           [&](int64_t i) { return right[i] == now && comparison.clean.right[i] != now; })
          .size();
    };
    values.update({{"broken", flips_to(0)}, {"mended", flips_to(1)}});
  }
  if (!allowed.empty()) {
    values["unmasked"] = comparison.among(judge, {}).gap().values();
  } else if (!judge.merges_outputs() && shifted.labels.class_count > 1 &&
             shifted.labels.class_count < judge.outputs()) {
    const std::set<int64_t> present(shifted.truth.begin(), shifted.truth.end());
    values["subset"] = comparison.among(judge, {present.begin(), present.end()}).gap().values();
  }
  // A generated set lacks whatever the clean one does, which has been said.
  Catalog own = {.names = catalog.names, .skipped = catalog.skipped};
  std::erase_if(own.skipped, [&](const Skipped& item) {
    return set.is_generated &&
           std::ranges::binary_search(clean->features.catalog.skipped, item.name, {}, &Skipped::name);
  });
  values["skipped"] = own.skipped;
  if (!own.skipped.empty())
    notes.push_back(sformat("{}: {}", set.is_generated ? "Generated " + set.kind + "s" : name, skipped_note(own)));
}

std::vector<const Outcome*> worst_first(const Outcomes& outcomes) {
  std::vector<const Outcome*> followed;
  for (const Outcome& outcome : outcomes) {
    if (outcome.depth) followed.push_back(&outcome);
  }
  std::ranges::stable_sort(followed, std::greater(), [](const Outcome* outcome) { return outcome->gap.gap.value; });
  return followed;
}

}  // namespace unseen::shift
