#pragma once

#include "unseen/commands/shift/sets.h"

namespace unseen::shift {

/// Clean images to fit a probe to, and others to test it on.
struct ProbeData {
  /// The first are `given`, if that is DATA; or else the data's training split, or half of its images.
  ProbeData(const Inputs& inputs, const std::string& given, const Context& context);

  SharedData train;
  SharedData test;
};

}  // namespace unseen::shift
