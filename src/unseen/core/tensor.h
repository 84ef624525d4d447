#pragma once

#include <ATen/TensorOperators.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "unseen/core/files.h"

namespace unseen {

/// Row numbers, class numbers or group numbers.
using Indices = std::vector<int64_t>;

/// 0, 1, ..., count - 1.
Indices first_indices(int64_t count);

/// The indices below `count` for which `keep` holds.
template <class Predicate>
Indices indices_where(int64_t count, Predicate keep) {
  Indices kept;
  for (int64_t i = 0; i < count; ++i) {
    if (keep(i)) kept.push_back(i);
  }
  return kept;
}

template <class T>
std::vector<T> gathered(const std::vector<T>& items, const Indices& rows) {
  std::vector<T> picked;
  picked.reserve(rows.size());
  for (const int64_t row : rows) picked.push_back(items[row]);
  return picked;
}

/// Where each of the values is among the `sorted` ones.
inline Indices places_in(const Indices& sorted, Indices values) {
  for (int64_t& value : values) value = std::ranges::lower_bound(sorted, value) - sorted.begin();
  return values;
}

/// The elements of a contiguous CPU tensor.
template <class T>
std::span<T> elements(const at::Tensor& tensor) {
  TORCH_CHECK(tensor.is_contiguous());
  return {tensor.data_ptr<T>(), static_cast<size_t>(tensor.numel())};
}

/// The same, as bytes.
inline std::string_view bytes_of(const at::Tensor& tensor) {
  TORCH_CHECK(tensor.is_contiguous());
  return {static_cast<const char*>(tensor.data_ptr()), tensor.nbytes()};
}

template <class T>
std::vector<T> to_vector(const at::Tensor& tensor) {
  const at::Tensor plain = tensor.to(c10::CppTypeToScalarType<T>::value).contiguous();
  const std::span<T> values = elements<T>(plain);
  return {values.begin(), values.end()};
}

template <class T>
at::Tensor to_tensor(const std::vector<T>& values) {
  at::Tensor tensor = at::empty({std::ssize(values)}, c10::CppTypeToScalarType<T>::value);
  std::ranges::copy(values, tensor.data_ptr<T>());
  return tensor;
}

/// In fp32, with each element from a call of `next`.
template <class Next>
at::Tensor generated(at::IntArrayRef shape, Next next) {
  at::Tensor tensor = at::empty(shape, at::kFloat);
  for (float& value : elements<float>(tensor)) value = static_cast<float>(next());
  return tensor;
}

/// A tensor over the bytes of `mapping` from `offset` on, which keeps the mapping alive; a copy if they are misaligned.
at::Tensor mapped_tensor(const Mapping& mapping, size_t offset, at::IntArrayRef shape, at::ScalarType type);

/// False if any element is NaN or infinite.
bool all_finite(const at::Tensor& tensor);

}  // namespace unseen
