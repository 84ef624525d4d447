#include "unseen/commands/shift/judge.h"

#include <ATen/ops/linear.h>

#include "unseen/core/format.h"
#include "unseen/metrics/probe.h"

namespace unseen::shift {

bool is_imagenet9(const Catalog& data) {
  return !data.classes.empty() &&
         std::ranges::all_of(data.classes, [](const std::string& name) { return imagenet9_class(name).has_value(); });
}

Judge::Judge(HeadClasses head) : head_(std::move(head)) {
  std::map<std::string, int64_t> by_id;
  for (int64_t output = 0; output < outputs(); ++output) by_id[head_[output].wordnet_id] = output;
  for (int64_t index = 0; const HeadClass& known : imagenet_classes()) {
    if (by_id.contains(known.wordnet_id)) imagenet_[index] = by_id[known.wordnet_id];
    ++index;
  }
}

Judge::Judge(const ModelInfo& model, const Catalog& clean) : Judge(model.classes) {
  if (head_.empty()) throw Error(model.name, model.why_no_head, "use --head probe");
  if (is_imagenet9(clean) && imagenet_.size() == imagenet_classes().size()) {
    class_of_output_.assign(outputs(), no_label);
    for (int64_t label = 0; const Category& category : imagenet9_categories()) {
      for (const int64_t output : from_imagenet(category.outputs)) class_of_output_[output] = label;
      ++label;
    }
    return;
  }
  for (size_t label = 0; const ClassMatch& match : match_classes(clean, head_))
    known_[clean.classes[label++]] = match.output;
}

Judge::Judge(const Features& train) : Judge(head_classes(train.catalog.classes)) {
  reads_ = train.layers.back().name;
  for (int64_t label = 0; const std::string& name : train.catalog.classes) known_[name] = label++;
  std::tie(weight_, bias_) = Probe(train.layers.back().values, train.catalog.labels, outputs()).as_affine();
}

at::Tensor Judge::scores(const at::Tensor& read) const { return is_probe() ? at::linear(read, weight_, bias_) : read; }

Indices Judge::classes_of(const Catalog& data) const {
  Indices classes;
  for (const std::optional<ClassMatch>& match : find_matches(data, head_)) {
    const std::string& name = data.classes[classes.size()];
    const bool is_sound = match && !(is_probe() && match->by == "number");  // A probe's outputs have no set order.
    classes.push_back(merges_outputs()        ? imagenet9_class(name).value_or(no_label)
                      : known_.contains(name) ? known_.at(name)
                      : is_sound              ? match->output
                                              : no_label);
  }
  return classes;
}

Indices Judge::from_imagenet(const Indices& outputs) const {
  Indices found;
  for (const int64_t output : outputs) {
    if (imagenet_.contains(output)) found.push_back(imagenet_.at(output));
  }
  std::ranges::sort(found);
  return found;
}

std::string why_no_head(const ModelInfo& model, const Catalog& clean) {
  if (model.classes.empty()) return model.why_no_head;
  try {
    const Judge own(model, clean);
    return "";
  } catch (const Error& error) {
    const auto matches = find_matches(clean, model.classes);
    if (2 * std::ranges::count(matches, true, &std::optional<ClassMatch>::has_value) <= std::ssize(matches))
      return "the model's head is not for these classes, or does not name them";
    throw Error(clean.source, error.cause(),
                "give --head probe to fit a classifier to these classes; or " + error.remedy());
  }
}

}  // namespace unseen::shift
