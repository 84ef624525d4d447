#pragma once

#include "unseen/commands/ood/threshold.h"
#include "unseen/commands/ood/tutor.h"
#include "unseen/data/corruptions/corruption.h"
#include "unseen/features/pooling.h"

namespace unseen::ood {

struct OodOptions {
  Inputs inputs;
  std::string train;
  std::string test;
  Strings near;
  Strings far;
  Strings unseen;
  Strings covariate;
  CorruptionOptions corruption;
  std::string validation;
  std::string outliers;
  std::string class_groups;
  Strings detectors;
  Strings settings;
  ThresholdOptions threshold;
  std::string head = "auto";
  std::string layer;
  bool no_depth = false;
  PoolOptions pooling;
  TutorOptions tutor;

  void describe(Fields& fields);
};

/// A set, and what it counts as: "clean" and "covariate" are in-distribution, and "near" and "far" are outliers.
template <class Content>
struct Kind {
  std::string kind;
  std::string name;
  Content set;
  bool is_copy = false;  ///< Of the clean images, under their names.

  bool is_outlier() const { return kind == "near" || kind == "far"; }
};

/// Which images serve for what. No image has two roles.
struct Protocol {
  Protocol(const OodOptions& options, Examiner& examiner, uint64_t seed);

  /// Adds one corrupted copy of each clean image, if the options ask for that.
  void corrupt(const CorruptionOptions& options, const Recipe& recipe, uint64_t seed);

  Part train;
  Part calibration;
  Part exposure;  ///< Outliers to train on.
  /// Each starts with the clean part, and has the in-distribution parts before the outliers.
  std::vector<Kind<Part>> choosing;
  std::vector<Kind<Part>> scored;
  bool tests_on_train = false;  ///< On a part of --train, for lack of a test set.
  Strings classes;              ///< The in-distribution ones.

 private:
  /// Leaves out the images and the classes that another part has.
  void open_exposure(const std::string& source, Examiner& examiner);
};

}  // namespace unseen::ood
