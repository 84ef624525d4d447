#include "unseen/data/columns.h"

#include <map>

#include "unseen/core/format.h"

namespace unseen {
namespace {

/// What a column may be called, the likeliest name first, unless the user has named it.
Strings column_names(const std::string& chosen, const Strings& usual) {
  return chosen.empty() ? usual : Strings{chosen};
}

}  // namespace

Columns find_columns(const Strings& header, const DataOptions& options) {
  return {.path = find_column(header, column_names(options.path_column, path_names)),
          .label = find_column(header, column_names(options.label_column, label_column_names)),
          .split = find_column(header, {"split", "subset", "set"}),
          .group = find_column(
              header, column_names(options.group_column,
                                   split("group,groupid,patient,patientid,subject,subjectid,video,videoid", ','))),
          .count = header.size(),
          .named = true};
}

void unify_spellings(Listing& listing) {
  std::map<std::string, int64_t> uses;
  for (const Entry& entry : listing.entries) ++uses[entry.label];
  std::map<std::string, Strings> spellings;
  for (const auto& [label, count] : uses) spellings[label_key(label)].push_back(label);
  std::map<std::string, std::string> chosen;
  for (const auto& [key, labels] : spellings) {
    const std::string best = std::ranges::max(labels, {}, [&](const std::string& label) { return uses[label]; });
    for (const std::string& label : labels) chosen[label] = best;
    if (labels.size() > 1) listing.notes.push_back(sformat("The labels {} were read as one class.", listed(labels)));
  }
  for (Entry& entry : listing.entries) entry.label = chosen[entry.label];
}

}  // namespace unseen
