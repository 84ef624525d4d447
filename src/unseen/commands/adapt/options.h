#pragma once

#include "unseen/commands/context.h"
#include "unseen/train/options.h"

namespace unseen::adapt {

struct AdaptOptions {
  std::string source;
  std::string target;
  std::string domains;
  Strings pairs;
  Strings methods;
  int64_t seeds = 3;
  double strength = 1;
  TrainOptions training;
  Inputs inputs;  ///< Its `data` is not used.

  void describe(Fields& fields);
};

}  // namespace unseen::adapt
