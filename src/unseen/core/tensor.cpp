#include "unseen/core/tensor.h"

#include <ATen/ops/from_blob.h>
#include <ATen/ops/isfinite.h>

#include <cmath>
#include <numeric>

namespace unseen {

Indices first_indices(int64_t count) {
  Indices indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

at::Tensor mapped_tensor(const Mapping& mapping, size_t offset, at::IntArrayRef shape, at::ScalarType type) {
  if (offset % c10::elementSize(type) != 0) {
    at::Tensor aligned = at::empty(shape, type);
    std::copy_n(mapping.data.get() + offset, aligned.nbytes(), static_cast<char*>(aligned.data_ptr()));
    return aligned;
  }
  return at::from_blob(mapping.data.get() + offset, shape, [owner = mapping.data](void*) {}, type);
}

bool all_finite(const at::Tensor& tensor) {
  // A finite sum settles it, and is several times quicker to find. Only a sum that overflowed needs a closer look.
  return std::isfinite(tensor.sum().item<double>()) || at::isfinite(tensor).all().item<bool>();
}

}  // namespace unseen
