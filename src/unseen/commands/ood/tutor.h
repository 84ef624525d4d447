#pragma once

#include "unseen/commands/context.h"
#include "unseen/detectors/trained/course.h"
#include "unseen/detectors/trained/pupil.h"

namespace unseen::ood {

/// The options of the detectors that train.
struct TutorOptions {
  /// What a detector may have a default of its own for is unset.
  TrainOptions training = {.batch_size = 0, .momentum = NAN, .own_rate = NAN};
  bool train_norms = false;

  void describe(Fields& fields);
  /// Throws for options that cannot be used, or that would be idle because nothing `trains`. Then the batch size is
  /// that of the pass.
  void settle(bool trains, PassOptions& pass) const;
  /// The detector's own defaults, under what the user gave. `model_rate` is the usual one of AdamW for this model.
  TutorOptions for_detector(const Detector& detector, double model_rate) const;
};

/// A detector that has been trained, and is ready to be fitted and scored like any other.
struct Graduate {
  Pupil pupil;
  Material material;  ///< Its lens is of the pupil, if that is what the detector runs.
  Json record;        ///< What the training took.
};

/// Trains detectors one after another, each from the user's model and in a folder of its own under `--out`.
class Tutor {
 public:
  /// `model` is what the inputs have been opened as, for that data.
  Tutor(const TutorOptions& options, const Inputs& inputs, const Model& model, const Dataset& data,
        const Context& context);

  /// What the detectors have in common. The caller may add to the course that it returns.
  Course& plan(const Material& material, bool keeps_head);
  /// Gives the entrant its settings, and throws for whatever would stop its training at the start.
  void enrol(Entrant& entrant, const Overrides& overrides, bool searches) const;
  /// Gives it its state.
  Graduate train(Entrant& entrant) const;

 private:
  fs::path folder_of(const Entrant& entrant) const;
  Json settings_of(const Entrant& entrant) const;

  const TutorOptions& options_;
  const Context& context_;
  Checkpoint checkpoint_;
  Pupil untrained_;
  ops::Precision precision_ = ops::Precision::fp32;
  std::string weights_;
  double model_rate_;
  const Material* material_ = nullptr;
  bool keeps_head_ = false;
  std::unique_ptr<Course> course_;
};

/// "oe", or "oe, frozen up to embedding".
std::string name_with_variant(const std::string& name, const Json& record);

}  // namespace unseen::ood
