#pragma once

#include "unseen/commands/shift/sets.h"

namespace unseen::shift {

struct ShiftOptions {
  Inputs inputs;
  Strings shifted;
  Strings paired;
  CorruptionOptions corruption;
  std::string baseline;
  std::string masks;
  Strings domains;
  std::string head = "auto";
  std::string train;
  bool no_depth = false;
  PoolOptions pooling;

  void describe(Fields& fields);
};

/// Compares the clean images of DATA with each shifted set.
Result survey(const ShiftOptions& options, const Context& context);

}  // namespace unseen::shift
