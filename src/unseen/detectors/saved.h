#pragma once

#include "unseen/detectors/entrant.h"
#include "unseen/metrics/conformal.h"
#include "unseen/models/model_options.h"

namespace unseen::ood {

/// The model that a detector was fitted with. Its identity is what it makes of one fixed input, which no release of
/// ours, file format or device changes.
struct ModelTie {
  std::string name;  ///< Empty if it was fitted to saved features alone, or with a module that has no files.
  std::string arch;
  std::string state_key;
  Strings labels;                ///< For a head that is made from the names of its classes.
  std::optional<Recipe> recipe;  ///< None for saved features alone.
  bool takes_inputs = false;     ///< The user's own code prepared the images.
  int64_t channels = 3;
  NamedTensors witness;
};

/// All that `unseen detect` needs. docs/formats.md describes its folder.
struct SavedDetector {
  Entrant entrant;
  Lens lens;
  Strings classes;  ///< One for each output of the head.
  Calibration calibration;
  double false_alarm_rate = 0;
  Json origin;                   ///< Of the features.
  Strings normal;                ///< The classes that it counts as normal, as the data named them.
  std::vector<uint64_t> fitted;  ///< A hash of each image that it was fitted to or chosen on.
  bool no_exif = false;
  std::string up = "auto";
  ModelTie model;
  std::map<std::string, int64_t> widths;  ///< Of what it reads of a pass.

  /// Reads `folder`, or its subfolder `detector`. The entrant has no scorer yet, and the lens no model.
  static SavedDetector load(const fs::path& folder);
  /// By their names under `--out`.
  std::map<std::string, std::string> files() const;

  /// What the lens's model makes of the fixed input, at each output that the detector reads.
  NamedTensors witness(const Runtime& runtime) const;
  /// Throws unless that is what it was when the detector was fitted.
  void require_same_model(const Runtime& runtime) const;
};

inline const Strings detector_files = {"detector/detector.json", "detector/tensors.safetensors"};

}  // namespace unseen::ood
