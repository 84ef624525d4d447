#pragma once

#include "unseen/ops/kernels/targets.h"
// After ours, which it reads.
#include <hwy/targets.h>

#include <cstdlib>
#include <string_view>

namespace unseen {

/// Keeps our kernels to AVX2 when the peers' are.
inline void follow_torch_cpu_capability() {
  const char* asked = std::getenv("ATEN_CPU_CAPABILITY");
  if (asked != nullptr && std::string_view(asked) == "avx2") hwy::DisableTargets(HWY_AVX3 | HWY_AVX3_DL);
}

}  // namespace unseen
