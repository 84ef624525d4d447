#pragma once

#include <ATen/Parallel.h>

#include "unseen/core/tensor.h"

namespace unseen::ops {

/// Cuts [0, count) into one run for each of LibTorch's threads, and calls `work(first, length)` on each.
template <class Work>
void for_slices(int64_t count, Work work) {
  at::parallel_for(0, count, 1, [&](int64_t first, int64_t end) { work(first, end - first); });
}

/// The same, as `work(first, length, sums)`, where each run has zeroed sums of its own. Returns their total, which
/// is the same from one call to the next.
template <class Work>
at::Tensor sum_slices(int64_t count, int64_t width, Work work) {
  const at::Tensor sums = at::empty({at::get_num_threads(), width}, at::kFloat).zero_();
  auto* data = sums.data_ptr<float>();
  for_slices(count, [&](int64_t first, int64_t length) { work(first, length, data + at::get_thread_num() * width); });
  return sums.sum(0);
}

/// Calls `work(block, first, length)` on the parts of a run that lie in one block each, where blocks are `size` long.
template <class Work>
void for_blocks(int64_t first, int64_t length, int64_t size, Work work) {
  for (const int64_t end = first + length; first < end; first += length) {
    length = std::min(end - first, size - first % size);
    work(first / size, first, length);
  }
}

}  // namespace unseen::ops
