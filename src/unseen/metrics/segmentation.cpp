#include "unseen/metrics/segmentation.h"

namespace unseen {

at::Tensor pixel_confusion(const at::Tensor& truth, const at::Tensor& predicted, int64_t classes) {
  TORCH_CHECK(truth.sizes() == predicted.sizes() && predicted.max().item<int64_t>() < classes);
  const at::Tensor rows = truth.contiguous();
  const at::Tensor columns = predicted.contiguous();
  Indices counts(classes * classes);
  for (const auto* column = columns.data_ptr<uint8_t>(); const uint8_t row : elements<uint8_t>(rows)) {
    if (std::cmp_less(row, classes)) ++counts[row * classes + *column];
    ++column;
  }
  return to_tensor(counts).view({classes, classes});
}

Segmentation::Segmentation(const at::Tensor& confusion) {
  const at::Tensor counts = confusion.to(at::kDouble);
  const at::Tensor right = counts.diagonal();
  const at::Tensor sizes = counts.sum(1).masked_fill_(counts.sum(1) == 0, NAN);
  const at::Tensor overlaps = right / (sizes + counts.sum(0) - right);
  iou = to_vector<double>(overlaps);
  accuracy = to_vector<double>(right / sizes);
  mean_iou = overlaps.nanmean().item<double>();
  mean_accuracy = (right / sizes).nanmean().item<double>();
  pixel_accuracy = (right.sum() / counts.sum()).item<double>();
}

}  // namespace unseen
