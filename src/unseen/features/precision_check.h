#pragma once

#include <string>

#include "unseen/core/runtime.h"
#include "unseen/data/dataset.h"
#include "unseen/features/cache.h"

namespace unseen {

struct PrecisionChoice {
  ops::Precision precision = ops::Precision::fp32;
  std::string reason;
  double logit_error = 0;  ///< The most that a logit differed from fp32 in the check.
};

/// Resolves "auto", "fp32" or "bf16". Auto takes bf16 if the hardware has it and, on a few of the user's own images,
/// every output agrees with fp32.
PrecisionChoice choose_precision(const std::string& asked, const Extractor& extract, const Dataset& data,
                                 const Runtime& runtime, FeatureCache* cache = nullptr);

}  // namespace unseen
