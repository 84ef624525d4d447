#pragma once

// The instruction sets that kernels are not compiled for. Scalable vectors cannot be held in arrays, which the
// register tiles need, and the older x86 sets only add build time.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV | HWY_SSSE3 | HWY_SSE4)
