#pragma once

#include "unseen/commands/ood/protocol.h"

namespace unseen::ood {

/// Whether that linear layer turns the embeddings into the logits, within that share of their size.
bool gives_logits(const ops::Affine& head, const at::Tensor& embeddings, const at::Tensor& logits, double tolerance);

/// What gives the logits of a comparison: the model's head, a probe, or nothing.
class Classifier {
 public:
  /// Decides which, before any image is run. `choice` is the value of --head.
  Classifier(const ModelInfo& model, const Protocol& protocol, const std::string& choice);

  const std::string& kind() const { return kind_; }
  /// Whether the model has a head for these classes, and so may have been trained on these images.
  bool knows_classes() const { return knows_classes_; }
  /// Gives the lens its head, and the material its classes and the labels of its training set. `own` is the model's
  /// last linear layer, which is used only if it gives the logits.
  void fit(Material& material, const ops::Affine& own, const Runtime& runtime, Strings& notes);
  /// After `fit`. Names that differ only in letter case are one class.
  Indices labels_of(const Examples& set) const;

 private:
  std::string kind_ = "none";
  bool knows_classes_ = false;
  std::string reason_;
  Indices outputs_;  ///< Of the model's head, that compete.
  Strings names_;
  std::map<std::string, int64_t> label_of_;
};

}  // namespace unseen::ood
