#pragma once

#include <c10/core/Device.h>

#include <string>

#include "unseen/core/tensor.h"

namespace unseen {

/// "cuda" is a GPU, which the ranks of a machine take in turn, and "auto" is that if it can be used. All else is the
/// CPU. torch's CUDA libraries slow every start, so they are loaded only here, and for "auto" only if there is a
/// driver. Opening a GPU turns TF32 off.
c10::Device open_device(const std::string& name, int64_t local_rank = 0);

/// "cpu" or "cuda", as results record it.
std::string kind_of(c10::Device device);

/// Only once a GPU has been opened.
bool gpu_has_bf16();

/// A copy on the device, or the tensor itself for the CPU. It travels through pinned memory on a stream of its own, so
/// the calling thread waits for it but the GPU's computing does not.
at::Tensor upload(const at::Tensor& tensor, c10::Device device);

/// A copy of a GPU's tensor in pinned memory.
at::Tensor download(const at::Tensor& tensor);

/// Where the large products of this thread's statistics run. `Runtime::for_each` sets it.
inline thread_local c10::Device statistics_device = c10::kCPU;

}  // namespace unseen
