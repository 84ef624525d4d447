#pragma once

#include "unseen/core/tensor.h"

namespace unseen {

/// Pixels by their true class and their predicted one, [classes, classes] in 64 bits. Both masks are 8-bit and of one
/// shape. A pixel whose true class is `classes` or more is not counted.
at::Tensor pixel_confusion(const at::Tensor& truth, const at::Tensor& predicted, int64_t classes);

/// From the confusion of a whole set. A class that has no true pixel is NaN, and is left out of the means.
struct Segmentation {
  explicit Segmentation(const at::Tensor& confusion);

  std::vector<double> iou;
  std::vector<double> accuracy;
  double mean_iou = 0;
  double mean_accuracy = 0;
  double pixel_accuracy = 0;
};

}  // namespace unseen
