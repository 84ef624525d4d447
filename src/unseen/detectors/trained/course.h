#pragma once

#include "unseen/detectors/entrant.h"
#include "unseen/train/options.h"

namespace unseen::ood {

/// What a detector trains on.
struct Course {
  /// Runs the `untrained` model on some of the material's images, and fits a head to them; unless it `keeps_head`,
  /// that of the material's lens.
  Course(const Material& material, Lens untrained, bool keeps_head, Runtime runtime);

  Examples train;   ///< Its labels count only the classes that have images,
  Strings classes;  ///< which are these,
  Indices outputs;  ///< and are these of the material.
  Indices groups;   ///< Of each class, for `Needs::groups`.
  Examples others;  ///< Outliers or textures, if there are any.

  Examples sample;        ///< About as many training images of each class,
  NamedTensors features;  ///< and each layer of them before training.
  ops::Affine head;       ///< On the embedding. Undefined without classes.

  // These differ from one detector to the next.
  Lens lens;
  Setting setting;
  TrainOptions options;
  bool trains_norms = false;  ///< And the model's biases.
  Runtime runtime;

  int64_t class_count() const { return std::ssize(classes); }
  int64_t width() const { return embeddings().size(1); }
  const at::Tensor& embeddings() const { return features.at(embedding_name); }
  at::Tensor labels() const { return to_tensor(sample.labels); }
  /// Of those embeddings, [classes, width].
  at::Tensor class_means() const;
  /// Whether the step that follows `done` others starts a pass over that many images. No epoch is under 20 steps.
  bool starts_epoch(int64_t done, int64_t images) const {
    return done % std::max<int64_t>((images - 1) / options.batch_size + 1, 20) == 0;
  }
};

/// A linear head for such features, which predicts as their `cosine_head` does.
ops::Affine fitted_head(const at::Tensor& features, const Indices& labels);

/// Some of the set: of each class about as many.
Examples sample_of(const Examples& set, uint64_t seed);

/// What `describe` makes of the network's inputs for each image, on the CPU.
at::Tensor described(const Examples& set, const Lens& lens, const Runtime& runtime, const std::string& task,
                     const std::function<at::Tensor(const at::Tensor& pixels)>& describe);

}  // namespace unseen::ood
