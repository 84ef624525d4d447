#pragma once

#include <cmath>

#include "unseen/commands/ood/parts.h"
#include "unseen/detectors/saved.h"

namespace unseen::ood {

constexpr double usual_false_alarm_rate = 0.05;

/// How the commands that fit or use a detector set its threshold.
struct ThresholdOptions {
  double false_alarm_rate = NAN;
  std::string calibration;

  void describe(Fields& fields);
  /// The one that was given, or else `usual`. Throws unless it is between 0 and 1.
  double rate(double usual = usual_false_alarm_rate) const;
  /// The images to calibrate on: those that `calibration` names, or else a part that is taken out of `train`. Only the
  /// `normal` classes count. Throws if they are too few for a rate that was given.
  Part calibration_part(Part& train, const Part* test, const Strings& normal, Examiner& examiner, uint64_t seed) const;
};

/// How many images to hold out of so many for training: a tenth, but a fifth of few, and no more than are of use.
int64_t held_out_of(int64_t images);

/// From the scores of that set. Images of one group are not exchangeable with a new group's, so one stands for each.
Calibration calibration_of(const Examples& set, const std::vector<double>& scores, uint64_t seed);

/// The Error for too few images to promise that rate.
Error too_few_images(int64_t images, double rate);

/// Ties the detector to the features that it was fitted to, and to the model of its lens, if there is one.
void tie_to_model(SavedDetector& saved, const Inputs& inputs, const Examples& train, const Context& context);

/// Puts the detector among the files of the result, with its threshold among the values and highlights. Returns the
/// threshold; or nothing, with a note, if the calibration cannot promise the usual rate.
std::optional<double> add_detector(const SavedDetector& saved, const ThresholdOptions& options, const Context& context,
                                   Result& result);

/// The share of the scores that is above the threshold, with its interval; null if there is none.
Cell flagged_share(const std::vector<double>& scores, const std::optional<double>& threshold);

/// "k = 50, power = 2"
std::string show(const Setting& setting);

/// How the scores of some sets are spread, in units of the spread of the `normal` ones.
LineChart histogram_chart(const std::vector<std::pair<std::string, std::vector<double>>>& sets,
                          const std::vector<double>& normal, const std::optional<double>& threshold);

}  // namespace unseen::ood
