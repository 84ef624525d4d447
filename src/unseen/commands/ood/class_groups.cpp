#include "unseen/commands/ood/class_groups.h"

#include "unseen/core/format.h"
#include "unseen/formats/class_names.h"
#include "unseen/formats/table.h"
#include "unseen/metrics/kmeans.h"

namespace unseen::ood {

ClassGroups::ClassGroups(const std::string& typed, const Strings& classes) {
  if (folded(typed) == "auto") return;
  constexpr const char* remedy = "write one row per class: its name, a comma, its group; or give --class-groups auto";
  table_ = read_class_table(typed, {classes.begin(), classes.end()}, "group");
  Strings missing = classes;
  std::erase_if(missing, [&](const std::string& name) { return table_.contains(name); });
  if (!missing.empty()) throw Error(typed, "it has no group for " + listed(missing), remedy);
  std::set<std::string> groups;
  for (auto& [name, group] : table_) groups.insert(group = label_key(whole_number_or_text(group)));
  if (groups.size() < 2) throw Error(typed, "it puts all the classes in one group", remedy);
}

Indices ClassGroups::of(const Course& course, Strings& notes) const {
  Strings names(course.class_count());
  if (table_.empty()) {
    const at::Tensor means = course.class_means();
    const int64_t count = std::max<int64_t>(std::llround(std::sqrt(course.class_count())), 2);
    const Indices clusters =
        kmeans(unit_rows(means - means.mean(0)), count, /*restarts=*/10, course.runtime.seed).front().clusters;
    std::ranges::transform(clusters, names.begin(), [](int64_t cluster) { return std::to_string(cluster); });
  } else {
    const Catalog& catalog = course.sample.features->catalog;
    for (int64_t i = 0; i < course.sample.size(); ++i)
      names[course.sample.labels[i]] = table_.at(catalog.classes[catalog.labels[course.sample.rows[i]]]);
  }
  const Strings groups = distinct(names);
  Indices numbers;
  std::vector<Strings> members(groups.size());
  for (size_t label = 0; label < names.size(); ++label)
    members[numbers.emplace_back(std::ranges::find(groups, names[label]) - groups.begin())].push_back(
        course.classes[label]);
  Strings lists(members.size());
  std::ranges::transform(members, lists.begin(), [](const Strings& own) { return listed(own, 6); });
  notes.push_back(sformat("The groups of mos are{}: {}.",
                          table_.empty() ? " clusters of the classes' means" : " as given",
                          shortened(joined(lists, "; "), 600)));
  return numbers;
}

}  // namespace unseen::ood
