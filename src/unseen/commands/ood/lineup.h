#pragma once

#include "unseen/detectors/entrant.h"

namespace unseen::ood {

/// What a comparison has to offer. Before the pass, what is not yet known is taken to be there.
struct Means {
  bool images = true;
  bool maps = true;  ///< A layer with positions.
  bool logits = true;
  bool weights = true;
  bool text = false;
  bool labels = true;
  bool positive = true;
  bool exposure = false;
  bool groups = false;
  bool pictures = true;
  bool square = true;
  bool clouds = false;
};

/// The detectors of a comparison, and why the others are not in it.
class Lineup {
 public:
  /// From the value of --detectors.
  explicit Lineup(const Strings& typed);

  /// Leaves out those that lack something; or throws, if the user named them.
  void narrow(const Means& means, Strings& notes);

  bool any_needs(bool Needs::* need) const;
  bool trains() const;

  std::vector<const Detector*> chosen;
  std::vector<std::pair<std::string, std::string>> left_out;  ///< Names and reasons.

 private:
  Strings named_;
};

}  // namespace unseen::ood
