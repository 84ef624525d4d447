#pragma once

#include "unseen/commands/shift/sets.h"
#include "unseen/features/near_duplicates.h"

namespace unseen::shift {

/// Clean images to fit a probe to, and others to test it on.
struct ProbeData {
  /// The first are `given`, if that is DATA; or else the data's training split, or half of its images.
  ProbeData(const Inputs& inputs, const std::string& given, const Context& context);

  /// The names of the images that are copies of those that the probe is fitted to, in order.
  Strings copies_in(const SharedData& data, const Runtime& runtime) const;

  SharedData train;
  SharedData test;

 private:
  void divide(const Inputs& inputs, const Context& context);
  void open(const Inputs& inputs, const std::string& given, const Context& context);

  std::optional<Fingerprints> prints_;  ///< Of `train`, unless it holds normalised tensors.
};

/// A sentence on such copies.
std::string copies_note(const std::string& set, const Strings& copies);

}  // namespace unseen::shift
