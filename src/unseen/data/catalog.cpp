#include "unseen/data/catalog.h"

#include "unseen/core/digest.h"
#include "unseen/core/error.h"
#include "unseen/core/format.h"
#include "unseen/core/random.h"

namespace unseen {

std::vector<Skipped> skipped_by_all(const std::vector<Skipped>& own, const Ranks& ranks) {
  Json items = Json::array();
  for (const auto& [name, reason, remedy] : own) items.push_back(Json::array({name, reason, remedy}));
  std::vector<Skipped> all;
  for (const Json& part : ranks.gather(items)) {
    for (const Json& item : part) all.push_back({item[0], item[1], item[2]});
  }
  return all;
}

Catalog Catalog::without(const std::vector<Skipped>& faults, Indices& rows) const {
  std::vector<bool> is_lost(size());
  for (const Skipped& fault : faults) is_lost[row_of(fault.name)] = true;
  rows = indices_where(size(), [&](int64_t row) { return !is_lost[row]; });
  if (rows.empty()) throw faults.front().as_last_of(source);
  Catalog rest = subset(rows);
  rest.skipped.insert(rest.skipped.end(), faults.begin(), faults.end());
  return rest;
}

void Catalog::require_same_in(const Ranks& ranks) const {
  if (ranks.size() > 1) ranks.require_same("images", sha256(dump_json({names, labels})));
}

Catalog Catalog::subset(const Indices& rows) const {
  Catalog part = *this;
  part.names = gathered(names, rows);
  part.labels = gathered(labels, rows);
  if (!groups.empty()) part.groups = gathered(groups, rows);
  if (!splits.empty()) part.splits = gathered(splits, rows);
  if (classes.empty()) return part;
  const std::vector<Indices> members = part.rows_by_class();
  part.classes.clear();
  for (size_t label = 0; label < members.size(); ++label) {
    for (const int64_t row : members[label]) part.labels[row] = std::ssize(part.classes);
    if (!members[label].empty()) part.classes.push_back(classes[label]);
  }
  return part;
}

std::vector<Indices> Catalog::rows_by_class() const {
  std::vector<Indices> members(classes.size());
  for (int64_t row = 0; row < size(); ++row) {
    if (labels[row] != no_label) members[labels[row]].push_back(row);
  }
  return members;
}

Indices Catalog::find_classes(const Strings& typed, const std::string& option) const {
  require_labels();
  const int64_t count = std::ssize(classes);
  Strings plain(classes.size());
  std::ranges::transform(classes, plain.begin(), folded);
  Indices found;
  for (const std::string& name : typed) {
    const std::string wanted = folded(name);
    Indices matches = indices_where(count, [&](int64_t i) { return classes[i] == name; });
    if (matches.empty()) matches = indices_where(count, [&](int64_t i) { return plain[i] == wanted; });
    if (matches.size() != 1) {
      throw Error(option, sformat("there is no class '{}' among the images chosen from {}", name, source),
                  suggestion(name, classes) + "the classes are " + listed(classes, 30));
    }
    if (!contains(found, matches.front())) found.push_back(matches.front());
  }
  return found;
}

void Catalog::require_labels() const {
  if (!classes.empty()) return;
  throw Error(source, "its images have no labels",
              "put each class in a folder of its own, or give a CSV list with the columns path,label; beside an array "
              "of images, name them labels or y");
}

void Selection::describe(Fields& fields) {
  fields.add("classes", &classes, "Use only these classes");
  fields.add("per_class", &per_class, "Use at most this many images of each class, drawn with the seed");
}

Indices Selection::rows(const Catalog& catalog, uint64_t seed) const {
  std::vector<Indices> members = catalog.rows_by_class();
  if (!classes.empty()) members = gathered(members, catalog.find_classes(classes, "--classes"));
  if (catalog.classes.empty()) members = {first_indices(catalog.size())};
  Indices chosen;
  for (Indices& rows : members) {
    if (per_class > 0 && per_class < std::ssize(rows)) {
      std::ranges::nth_element(rows, rows.begin() + per_class, {},
                               [&](int64_t row) { return std::pair(derive_seed(seed, catalog.names[row]), row); });
      rows.resize(per_class);
    }
    chosen.insert(chosen.end(), rows.begin(), rows.end());
  }
  std::ranges::sort(chosen);
  return chosen;
}

}  // namespace unseen
