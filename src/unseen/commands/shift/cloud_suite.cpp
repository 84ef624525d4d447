#include "unseen/commands/shift/cloud_suite.h"

#include "unseen/core/format.h"
#include "unseen/data/clouds/cloud.h"

namespace unseen::shift {
namespace {

/// 0 if it takes them all away.
int64_t points_after(const Condition& condition, int64_t points) {
  QuickRandom random(0, "any cloud");
  try {
    return condition
        .apply(moved(new_cloud(points).zero_(), [&](const Point& /*point*/) { return point_between(-1, 1, random); }),
               0, "")
        .size(0);
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace

int64_t points_taken(const Dataset& clean, const Recipe& recipe) {
  for (int64_t row = 0; row < clean.catalog().size(); ++row) {
    try {
      return recipe.frame(clean.load(row).tensors.at("image")).size(0);
    } catch (const Error&) {
      continue;  // The pass will name it.
    }
  }
  return 0;
}

std::vector<Condition> bearable(const std::vector<Condition>& conditions, int64_t points, const Recipe& recipe,
                                Strings& notes) {
  std::vector<Condition> kept;
  Strings others;
  for (const Condition& condition : conditions) {
    if (points == 0 || points_after(condition, points) >= std::max(recipe.fewest_points, recipe.neighbours)) {
      kept.push_back(condition);
    } else {
      others.push_back(condition.name());
    }
  }
  const std::string cause = sformat("{} would leave too few of {}", listed(others, 10), counted(points, "point"));
  if (kept.empty()) throw Error("--corruptions", cause, "name others, or raise --size");
  if (!others.empty()) notes.push_back(sformat("Not run: {}.", cause));
  return kept;
}

void require_made_from(int64_t points, const ShiftedSet& set) {
  const SharedData data = set.open();
  const int64_t found = points_taken(*data, {});
  if (points == 0 || found == 0 || found == points_after(set.condition, points)) return;
  throw Error(data->catalog().source,
              sformat("it has {} in each cloud, which is not what {} makes of the {} that the model takes",
                      counted(found, "point"), set.name, with_commas(points)),
              "give --size the number of points that it was made from, which for ModelNet-C is 1024");
}

}  // namespace unseen::shift
