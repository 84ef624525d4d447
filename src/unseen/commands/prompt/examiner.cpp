#include "unseen/commands/prompt/examiner.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/linear.h>

#include "unseen/core/format.h"

namespace unseen::prompt {

Indices places_in(const clip::Prompts& prompts, const Classes& classes) {
  Indices places;
  for (const std::optional<ClassMatch>& match :
       find_matches({.classes = classes.labels}, head_classes(prompts.classes))) {
    const auto same = std::ranges::find(prompts.classes, classes.labels[places.size()]);
    if (same != prompts.classes.end()) {
      places.push_back(same - prompts.classes.begin());
    } else if (match && match->by != "number") {
      places.push_back(match->output);
    } else {
      return {};
    }
  }
  return places;
}

Examiner::Examiner(const Task& task, const Towers& towers, const clip::Prompts& zero_shot, const Context& context)
    : task_(task), towers_(towers), zero_shot_(zero_shot), runtime_(context.runtime) {
  for (const TestSet& set : task.sets) features.push_back(towers.look_at(*set.data, set.name, context));
}

at::Tensor Examiner::logits(const clip::Prompts& prompts, size_t set) const {
  const c10::NoGradGuard unrecorded;
  const auto& [name, data, classes, outputs] = task_.sets[set];
  const at::Tensor& projections = features[set].layers.back().values;
  const at::Tensor embeddings = ops::unit_rows(projections);
  clip::Prompts own = prompts;
  const Indices places = prompts.is_fixed() ? places_in(prompts, classes) : Indices();
  for (auto& [key, tensor] : own.tensors) {
    if (prompts.is_fixed()) tensor = tensor.index_select(0, to_tensor(places).to(tensor.device()));
    tensor = tensor.to(prompts.is_linear() ? c10::Device(c10::kCPU) : runtime_.device);
  }
  if (own.is_linear())
    return at::linear(own.method == "probe" ? projections : embeddings, own.tensors["weight"], own.tensors["bias"]);
  const clip::TextHead head(towers_.reader, own, classes.names);
  if (!head.is_conditional()) {
    const OperatorThreads together(runtime_.threads);
    return at::linear(embeddings, head.weights().cpu());
  }
  std::vector<at::Tensor> blocks = embeddings.split(runtime_.device.is_cpu() ? 8 : 256);
  Progress progress(
      runtime_.progress,
      {.task = "Reading the prompts of each image of " + name, .unit = "image", .total = embeddings.size(0)});
  runtime_.for_each(std::ssize(blocks), [&](int64_t i) {
    blocks[i] = head.logits(blocks[i].to(runtime_.device)).cpu();
    progress.advance(blocks[i].size(0));
  });
  return at::cat(blocks);
}

void Examiner::examine(Learned run, Entry& entry) const {
  entry.by_set.resize(task_.sets.size());
  for (size_t i = 0; i < task_.sets.size(); ++i) {
    const TestSet& set = task_.sets[i];
    const bool is_lost = run.prompts.is_fixed() && places_in(run.prompts, set.classes).empty();
    if (is_lost && entry.runs.empty()) entry.unknown.push_back(set.name);
    const at::Tensor scores = logits(is_lost ? zero_shot_ : run.prompts, i);
    const Catalog& catalog = features[i].catalog;
    require_finite(scores, logits_name, catalog.names);
    std::vector<double>& right = entry.by_set[i].right.emplace_back();
    for (const int64_t output : to_vector<int64_t>(scores.argmax(1)))
      right.push_back(output == set.outputs.at(catalog.classes[catalog.labels[right.size()]]) ? 1 : 0);
  }
  entry.runs.push_back(std::move(run));
}

}  // namespace unseen::prompt
