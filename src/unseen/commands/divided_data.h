#pragma once

#include <memory>
#include <string>

#include "unseen/commands/context.h"
#include "unseen/metrics/classification.h"
#include "unseen/train/options.h"

namespace unseen {

/// Which images a fine-tuning run is measured on.
struct HoldOut {
  Strings unseen;
  std::string test_split;
  int64_t test_per_class = 500;
  bool keep_best = false;
  bool as_trained = false;
  bool tests_on_half = false;  ///< Where there is no test split, rather than on a fifth. No option sets it.

  void describe(Fields& fields);
};

/// Changes if the images' names, classes or parts do, or the pixels of a sample of them. A part may be null.
std::string digest_of(const std::vector<const Dataset*>& parts);

/// DATA, divided. No image is in two parts, and a part that the run does not have is null.
struct DividedData {
  /// Unless the run `trains`, no images are set aside for that. `unseen_from_train` ignores the other splits' images of
  /// the unseen classes.
  DividedData(const Inputs& inputs, const HoldOut& hold_out, bool trains, bool unseen_from_train,
              const Context& context);

  std::string digest() const { return digest_of({train.get(), seen.get(), unseen.get(), choosing.get()}); }

  std::shared_ptr<Dataset> all;
  std::shared_ptr<Dataset> train;
  std::unique_ptr<Dataset> seen;      ///< Test images of the classes that are trained on.
  std::unique_ptr<Dataset> unseen;    ///< Images of the classes that are not.
  std::unique_ptr<Dataset> choosing;  ///< What picks the best step: of the unseen classes, if there are any.
  Strings notes;
};

/// For a command whose `--split` names the images to test on, and whose `--per-class` limits them. Without a test
/// split, half of the images serve.
DividedData train_and_test(Inputs inputs, bool caps_training, const Context& context);

/// Throws unless the options, the model and the data suit each other. See `require_augmentations`.
void require_trainable(const TrainOptions& options, const ModelInfo& model, const Catalog& data, bool may_mix = false);

/// Throws if a class has no image that can be read, since a head would then have an output that it never learned.
void require_every_class(const Dataset& train, const Recipe& recipe, const Context& context);

/// The accuracy of the logits. `outputs` names the class of each, and includes all of the features' classes.
Rate head_accuracy(const Features& features, const Strings& outputs);

}  // namespace unseen
