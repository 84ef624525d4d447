#pragma once

#include <map>

#include "unseen/data/imagenet_variants.h"
#include "unseen/features/features.h"
#include "unseen/metrics/classification.h"
#include "unseen/models/model.h"

namespace unseen::shift {

/// What names the class of an image: the model's own head, or a probe on its last layer.
class Judge {
 public:
  /// A head, for no data in particular.
  explicit Judge(HeadClasses head);
  /// The head, for the classes of that data. Throws if it has no output for one.
  Judge(const ModelInfo& model, const Catalog& clean);
  /// A probe that is fitted to those images.
  explicit Judge(const Features& train);

  bool is_probe() const { return weight_.defined(); }
  int64_t outputs() const { return std::ssize(head_); }
  /// The output of the model that `scores` takes.
  const std::string& reads() const { return reads_; }
  /// [images, outputs]
  at::Tensor scores(const at::Tensor& read) const;
  at::Tensor scores(const Features& features) const {
    return scores(is_probe() ? features.layers.back().values : features.logits);
  }

  /// Whether a class stands for many outputs, as ImageNet-9's do. If not, a class is an output.
  bool merges_outputs() const { return !class_of_output_.empty(); }
  int64_t class_of(int64_t output) const { return merges_outputs() ? class_of_output_[output] : output; }
  /// For each class of the data, the one here that it is, or `no_label`.
  Indices classes_of(const Catalog& data) const;
  std::string name_of(int64_t output) const { return short_name(head_, output); }

  /// Those of ImageNet-1k's outputs that are here, as outputs here, in order.
  Indices from_imagenet(const Indices& outputs) const;
  bool knows_imagenet() const { return !imagenet_.empty(); }

 private:
  HeadClasses head_;
  std::string reads_ = logits_name;
  std::map<int64_t, int64_t> imagenet_;
  std::map<std::string, int64_t> known_;  ///< The classes of the data that it was made for.
  Indices class_of_output_;
  at::Tensor weight_;
  at::Tensor bias_;
};

/// Why the model's head cannot judge that data, or nothing if it can. Where most classes do match its outputs, the rest
/// are more likely misnamed than foreign to it, and that is thrown.
std::string why_no_head(const ModelInfo& model, const Catalog& clean);

bool is_imagenet9(const Catalog& data);

}  // namespace unseen::shift
