#include "unseen/commands/audit/measures.h"

namespace unseen::audit {

Paired::Paired(const Measure& first, const std::vector<const ByImage*>& others, bool are_stored)
    : answers(1 + others.size()) {
  Indices rows;
  for (const auto& [name, answer] : first.answers) {
    const std::string key = are_stored ? stored(name) : name;
    if (!std::ranges::all_of(others, [&](const ByImage* other) { return other->contains(key); })) continue;
    rows.push_back(first.images->row_of(name));
    answers[0].push_back(answer);
    for (size_t i = 0; i < others.size(); ++i) answers[i + 1].push_back(others[i]->at(key));
  }
  labels = labels_of(*first.images).subset(rows);
}

std::vector<Measure> measures_of(const Dossier& dossier, const Analyses& analyses) {
  const Catalog* tested = &analyses.pools.data->catalog();
  std::vector<Measure> measures = {{plain_accuracy, dossier.results.at("accuracy").answers.at(""), tested}};
  if (dossier.has("corruptions") && dossier.results.at("corruptions").answers.contains(""))
    measures.push_back({corrupted_accuracy, dossier.results.at("corruptions").answers.at(""), tested});
  for (const auto& [named, pool] : analyses.pools.shifted) {
    const auto& answers = dossier.results.at("shifts").answers;
    if (answers.contains(named.name))
      measures.push_back({accuracy_on(named.name), answers.at(named.name), &pool.catalog()});
  }
  return measures;
}

}  // namespace unseen::audit
