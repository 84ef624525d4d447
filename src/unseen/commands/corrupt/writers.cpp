#include "unseen/commands/corrupt/writers.h"

#include <ATen/ops/stack.h>

#include "unseen/core/format.h"
#include "unseen/data/clouds/modelnet.h"

namespace unseen::corrupt {

void write_once(const fs::path& path, const std::string& bytes) {
  if (!fs::exists(fs::symlink_status(path))) return AtomicFile(path).commit_in_haste(bytes);
  if (map_file(path).view() != bytes)
    throw Error(path, "it exists, and holds another image", "choose another --out, or remove what is there");
}

Result write_clouds(const Dataset& data, const Recipe& recipe, const std::vector<Condition>& conditions,
                    const fs::path& out, bool strict, const Runtime& runtime) {
  std::vector<at::Tensor> clouds(data.catalog().size());
  std::vector<Skipped> faults(clouds.size());
  Progress progress(runtime.progress, {.task = "Reading", .unit = "cloud", .total = std::ssize(clouds)});
  runtime.for_each(std::ssize(clouds), [&](int64_t row) {
    try {
      clouds[row] = recipe.frame(data.load(row).tensors.at("image")).clone();
    } catch (const Error& error) {
      faults[row] = {data.catalog().names[row], error.cause(), error.remedy()};
      if (strict) throw faults[row].refusal();
    }
    progress.advance();
  });
  std::erase_if(faults, [](const Skipped& fault) { return fault.name.empty(); });
  Indices rows;
  Features done = {.catalog = data.catalog().without(faults, rows)};
  const Catalog& catalog = done.catalog;
  clouds = gathered(clouds, rows);
  for (const Condition& condition : conditions) condition.apply(clouds.front(), 0, "");  // For its errors.

  if (runtime.ranks.leads()) {
    // Classes that are numbers keep them, since a head may know its outputs by no other name.
    const bool is_numbered =
        std::ranges::all_of(catalog.classes, [](const auto& name) { return parse_integer(name) >= 0; });
    Indices labels = catalog.labels;
    for (int64_t& label : labels) {
      if (is_numbered && label != no_label) label = parse_integer(catalog.classes[label]).value_or(label);
    }
    if (!is_numbered) write_once(out / modelnet::names_file, joined(catalog.classes, "\n") + "\n");
    write_once(out / modelnet::clean_file, modelnet::file_bytes(at::stack(clouds), labels, runtime.seed));
    runtime.for_each(std::ssize(conditions), [&](int64_t i) {
      std::vector<at::Tensor> corrupted(clouds.size());
      for (size_t row = 0; row < clouds.size(); ++row)
        corrupted[row] = conditions[i].apply(clouds[row], runtime.seed, catalog.names[row]);
      write_once(out / modelnet::file_of(conditions[i]),
                 modelnet::file_bytes(at::stack(corrupted), labels, runtime.seed));
    });
  }
  done.origin = {{"data", catalog.source}, {"split", catalog.split}, {"preprocessing", recipe.describe()}};
  Result result = describe_features(done);
  result.values["files"] = conditions.size() + 1;
  result.verdict = sformat("{} and {} are in {}.", modelnet::clean_file,
                           counted(std::ssize(conditions), "corrupted set"), out.string());
  return result;
}

}  // namespace unseen::corrupt
