#include "unseen/commands/ood/classifier.h"

#include "unseen/commands/shift/judge.h"
#include "unseen/core/format.h"
#include "unseen/metrics/probe.h"

namespace unseen::ood {
namespace {

/// A probe holds its rows several times over, and gains little from more.
int64_t rows_for_probe(int64_t classes) { return std::max<int64_t>(10'000, 25 * classes); }

}  // namespace

bool gives_logits(const ops::Affine& head, const at::Tensor& embeddings, const at::Tensor& logits, double tolerance) {
  if (!head.weight.defined() || head.weight.sizes() != at::IntArrayRef{logits.size(1), embeddings.size(1)})
    return false;
  return (Head(head)(embeddings) - logits).norm().le(tolerance * logits.norm()).item<bool>();
}

Classifier::Classifier(const ModelInfo& model, const Protocol& protocol, const std::string& choice) {
  const Catalog& train = protocol.train.catalog();
  Catalog known = {
      .source = train.source, .serial_classes = train.serial_classes, .classes_are_folders = train.classes_are_folders};
  std::set<std::string> trained;
  for (const std::string& name : train.classes) trained.insert(folded(name));
  std::ranges::copy_if(protocol.classes, std::back_inserter(known.classes), [&](const std::string& name) {
    return contains(train.classes, name) || !trained.contains(folded(name));
  });
  const bool can_probe = protocol.train.classes().size() > 1;
  if (choice == "probe" && !can_probe)
    throw Error(train.source, "a probe needs two or more classes", "give more, or leave out --head");
  if (choice != "auto" && choice != "probe" && model.classes.empty())
    throw Error(model.name, model.why_no_head, "use --head probe");
  if (choice == "auto")
    reason_ = known.classes.empty() && !model.classes.empty() ? "" : shift::why_no_head(model, known);
  if (choice == "probe" || !reason_.empty()) {
    kind_ = can_probe ? "probe" : "none";
    const auto matches =
        model.classes.empty() ? std::vector<std::optional<ClassMatch>>() : find_matches(known, model.classes);
    knows_classes_ = !matches.empty() && std::ranges::all_of(matches, &std::optional<ClassMatch>::has_value);
    return;
  }

  kind_ = "model";
  knows_classes_ = true;
  const std::vector<ClassMatch> matches =
      known.classes.empty() ? std::vector<ClassMatch>() : match_classes(known, model.classes);
  std::set<int64_t> outputs;
  for (const ClassMatch& match : matches) outputs.insert(match.output);
  outputs_ = choice == "whole" || outputs.size() < 2 ? first_indices(std::ssize(model.classes))
                                                     : Indices(outputs.begin(), outputs.end());
  for (const int64_t output : outputs_) names_.push_back(short_name(model.classes, output));
  for (size_t i = 0; i < matches.size(); ++i) {
    const int64_t label = std::ranges::lower_bound(outputs_, matches[i].output) - outputs_.begin();
    label_of_[known.classes[i]] = label;
    if (model.classes[matches[i].output].name.empty()) names_[label] = known.classes[i];
  }
  if (outputs_.size() < model.classes.size()) {
    reason_ = sformat(
        "Only the {} outputs for the in-distribution classes compete, of the head's {}; --head whole keeps all.",
        with_commas(std::ssize(outputs_)), with_commas(std::ssize(model.classes)));
  } else if (choice != "whole" && outputs.size() < 2) {
    reason_ =
        sformat("The training images are not in two or more classes, so all {} outputs of the model's head compete.",
                with_commas(std::ssize(outputs_)));
  }
}

void Classifier::fit(Material& material, const ops::Affine& own, const Runtime& runtime, Strings& notes) {
  Examples& train = material.train;
  if (kind_ != "model" && !train.features->catalog.classes.empty()) {
    const Catalog& catalog = train.features->catalog;
    const Indices labels = gathered(catalog.labels, train.rows);
    for (const int64_t label : std::set(labels.begin(), labels.end())) {
      label_of_[catalog.classes[label]] = std::ssize(names_);
      names_.push_back(catalog.classes[label]);
    }
  }
  material.classes = names_;
  train.labels = labels_of(train);
  if (kind_ == "probe" && names_.size() < 2) kind_ = "none";
  if (kind_ == "probe") {
    const Rows rows =
        Reader{train, material.lens, material.lens.embedding}.sample(rows_for_probe(std::ssize(names_)), runtime.seed);
    runtime.for_each(1, [&](int64_t) {
      const auto [weight, bias] = Probe(rows.h, to_vector<int64_t>(rows.labels()), std::ssize(names_)).as_affine();
      material.lens.head = Head(ops::Affine{weight, bias});
    });
    notes.push_back(sformat("The logits are those of a probe that is fitted to {}{}.",
                            counted(rows.h.size(0), "training image"), reason_.empty() ? "" : ", since " + reason_));
  }
  if (kind_ != "model") return;
  const at::Tensor outputs = to_tensor(outputs_);
  const Rows some = Reader{train, material.lens, material.lens.embedding}.sample(64, 0);
  const double tolerance = train.features->origin.value("precision", "") == "fp32" ? 1e-3 : 3e-2;
  material.lens.head = gives_logits(own, some.h, some.column(logits_name), tolerance)
                           ? Head(ops::Affine{own.weight.index_select(0, outputs), own.bias.index_select(0, outputs)})
                           : Head(outputs_);
  if (!reason_.empty()) notes.push_back(reason_);
}

Indices Classifier::labels_of(const Examples& set) const {
  if (set.size() == 0 || set.features->catalog.classes.empty()) return {};
  std::map<std::string, int64_t> by_folded;
  for (const auto& [name, label] : label_of_) by_folded[folded(name)] = label;
  const Catalog& catalog = set.features->catalog;
  Indices labels(catalog.classes.size());
  std::ranges::transform(catalog.classes, labels.begin(), [&](const std::string& name) {
    if (label_of_.contains(name)) return label_of_.at(name);
    return by_folded.contains(folded(name)) ? by_folded.at(folded(name)) : no_label;
  });
  return gathered(labels, gathered(catalog.labels, set.rows));
}

}  // namespace unseen::ood
