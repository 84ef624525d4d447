#include "unseen/metrics/labels.h"

#include <map>

namespace unseen {
namespace {

/// Replaces each value by its rank among the distinct values, and returns how many there are.
int64_t renumber(Indices& values) {
  Indices distinct = values;
  std::ranges::sort(distinct);
  distinct.erase(std::ranges::unique(distinct).begin(), distinct.end());
  values = places_in(distinct, std::move(values));
  return std::ssize(distinct);
}

std::map<int64_t, int64_t> classes_in(const Labels& labels, const Indices& rows) {
  std::map<int64_t, int64_t> counts;
  for (const int64_t row : rows) ++counts[labels.classes[row]];
  return counts;
}

}  // namespace

Labels::Labels(Indices class_of_row, const Indices& group_of_row)
    : classes(std::move(class_of_row)),
      groups(group_of_row.empty() ? first_indices(size()) : group_of_row),
      class_count(renumber(classes)),
      group_count(renumber(groups)) {}

Indices Labels::class_sizes() const { return histogram(classes, class_count); }

Indices Labels::groups_per_class() const {
  Indices counts(class_count);
  for (const Indices& rows : rows_by_group()) {
    for (const auto& [label, count] : classes_in(*this, rows)) ++counts[label];
  }
  return counts;
}

std::vector<Indices> Labels::rows_by_group() const {
  std::vector<Indices> members(group_count);
  for (int64_t row = 0; row < size(); ++row) members[groups[row]].push_back(row);
  return members;
}

Indices histogram(const Indices& values, int64_t count) {
  Indices counts(count);
  for (const int64_t value : values) ++counts[value];
  return counts;
}

at::Tensor class_sums(const at::Tensor& x, const Labels& labels) {
  constexpr int64_t block = 2048;
  const at::Tensor classes = to_tensor(labels.classes);
  at::Tensor sums = x.new_zeros({labels.class_count, x.size(1)}, at::kDouble);
  for (int64_t first = 0; first < labels.size(); first += block)
    sums.index_add_(0, classes.slice(0, first, first + block), x.slice(0, first, first + block).to(at::kDouble));
  return sums;
}

Indices assign_folds(const Labels& labels, int64_t folds, Random random) {
  std::vector<Indices> groups = labels.rows_by_group();
  random.shuffle(groups);
  std::ranges::stable_sort(groups, std::greater(), &Indices::size);
  const Indices class_sizes = labels.class_sizes();
  std::vector<Indices> held(folds, Indices(labels.class_count));
  Indices fold_sizes(folds);
  Indices fold_of_row(labels.size());
  // Largest first, each group goes to the fold that has least of its classes so far.
  for (const Indices& rows : groups) {
    const std::map<int64_t, int64_t> counts = classes_in(labels, rows);
    const int64_t fold = std::ranges::min(first_indices(folds), {}, [&](int64_t candidate) {
      double overlap = 0;
      for (const auto& [label, count] : counts) {
        overlap += static_cast<double>(count * held[candidate][label]) / std::pow(class_sizes[label], 2);
      }
      return std::pair(overlap, fold_sizes[candidate]);
    });
    for (const auto& [label, count] : counts) held[fold][label] += count;
    fold_sizes[fold] += std::ssize(rows);
    for (const int64_t row : rows) fold_of_row[row] = fold;
  }
  return fold_of_row;
}

}  // namespace unseen
