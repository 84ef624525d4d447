#pragma once

#include <string>

#include "unseen/core/runtime.h"
#include "unseen/data/dataset.h"
#include "unseen/features/cache.h"

namespace unseen {

struct PrecisionChoice {
  Arithmetic arithmetic;
  std::string reason;
  double logit_error = 0;  ///< The most that a logit differed from fp32 in the check.
};

/// Whether the device multiplies bf16 in hardware.
bool offers_bf16(c10::Device device);

/// Resolves "auto", "fp32", "bf16" or "int8". Auto takes bf16 if the hardware has it and, on a few of the user's own
/// images, every output agrees with fp32. Int8 is taken for as much of the network as passes the same check.
PrecisionChoice choose_precision(const std::string& asked, const Extractor& extract, const Dataset& data,
                                 const Runtime& runtime, FeatureCache* cache = nullptr);

}  // namespace unseen
