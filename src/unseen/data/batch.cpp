#include "unseen/data/batch.h"

#include <ATen/ops/stack.h>

namespace unseen {

Batch load_batch(const Dataset& data, std::span<const int64_t> rows, const Recipe& recipe, bool strict,
                 const Framing& framing, const IsKnown& is_known) {
  Batch batch;
  std::map<std::string, std::vector<at::Tensor>> columns;
  for (const int64_t row : rows) {
    try {
      std::optional<Sample> loaded = is_known ? data.load_unless(row, is_known) : data.load(row);
      if (!loaded) continue;
      Sample& sample = *loaded;
      sample.tensors["image"] = framing ? framing(sample) : recipe.frame(sample.tensors.at("image"));
      for (const auto& [name, tensor] : sample.tensors) columns[name].push_back(tensor);
      batch.rows.push_back(row);
      batch.changes.push_back(std::move(sample.changes));
    } catch (const Error& error) {
      const std::string& name = data.catalog().names[row];
      if (strict) throw Error(name, error.cause(), error.remedy() + "; without --strict it is skipped");
      batch.skipped.push_back({name, error.cause(), error.remedy()});
    }
  }
  for (const auto& [name, tensors] : columns) {
    const at::Tensor stacked = at::stack(tensors).contiguous();
    batch.tensors[name] = name == "image" ? recipe.normalise(stacked) : stacked;
  }
  return batch;
}

}  // namespace unseen
