#pragma once

#include <functional>

#include "unseen/core/runtime.h"
#include "unseen/core/tensor.h"

namespace unseen {

/// How well maps of anomaly scores find the marked pixels.
struct Localisation {
  double pixel_auroc = 0;  ///< Over the pixels of all images together.
  /// The mean overlap with each connected region, integrated up to a false-positive rate of 0.3 and divided by that
  /// (Bergmann et al. 2021). Pixels that touch at a corner are connected.
  double aupro = 0;
};

/// `map(i)` is [height, width] in fp32, and `masks[i]` is boolean, or undefined where nothing is marked. Both figures
/// are exact, and memory grows only with the marked pixels. They are NaN if no pixel is marked, or all are.
Localisation localisation(const std::function<at::Tensor(int64_t)>& map, const std::vector<at::Tensor>& masks,
                          const Runtime& runtime);

}  // namespace unseen
