#include "unseen/core/device.h"

#include <ATen/Context.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <dlfcn.h>

#include "unseen/core/files.h"

namespace unseen {
namespace {

c10::Device gpu_for(int64_t local_rank) {
  return {c10::kCUDA, static_cast<c10::DeviceIndex>(local_rank % at::detail::getCUDAHooks().deviceCount())};
}

std::optional<Error> gpu_trouble(int64_t local_rank) {
  Dl_info loaded{};
  dladdr(reinterpret_cast<void*>(&at::globalContext), &loaded);
  const fs::path library = fs::path(loaded.dli_fname).replace_filename("libtorch_cuda.so");
  const bool is_loaded = dlopen(library.c_str(), RTLD_NOW | RTLD_GLOBAL) != nullptr;
  if (!is_loaded || !at::detail::getCUDAHooks().isBuilt()) {
    return Error("--device cuda",
                 std::string("torch's CUDA libraries cannot be loaded: ") + (is_loaded ? "it is too late" : dlerror()),
                 "use --device cpu, or build against a CUDA wheel of torch");
  }
  if (!at::hasCUDA()) return Error("--device cuda", "there is no usable GPU", "check the driver, or use --device cpu");
  try {  // A wheel has no kernels for a GPU that is too old or too new.
    at::empty({1}, at::TensorOptions(gpu_for(local_rank))).fill_(1).item();
  } catch (const c10::Error& error) {
    const std::string cause = error.what_without_backtrace();
    return Error("--device cuda", cause.substr(0, cause.find('\n')), "free the GPU, or use --device cpu");
  }
  return std::nullopt;
}

at::Tensor pinned_like(const at::Tensor& tensor) {
  return at::empty(tensor.sizes(), at::TensorOptions(tensor.scalar_type()).pinned_memory(true));
}

}  // namespace

c10::Device open_device(const std::string& name, int64_t local_rank) {
  const bool is_wanted = name == "cuda" || (name == "auto" && dlopen("libcuda.so.1", RTLD_LAZY) != nullptr);
  if (!is_wanted) return c10::kCPU;
  const std::optional<Error> trouble = gpu_trouble(local_rank);
  if (trouble && name == "cuda") throw Error(*trouble);
  if (trouble) return c10::kCPU;
  at::Context& settings = at::globalContext();
  for (const at::Float32Op op : {at::Float32Op::CONV, at::Float32Op::MATMUL}) {
    if (settings.float32Precision(at::Float32Backend::CUDA, op) == at::Float32Precision::TF32)
      settings.setFloat32Precision(at::Float32Backend::CUDA, op, at::Float32Precision::IEEE);
  }
  return gpu_for(local_rank);
}

std::string kind_of(c10::Device device) { return c10::DeviceTypeName(device.type(), /*lower_case=*/true); }

bool gpu_has_bf16() { return at::detail::getCUDAHooks().supportsBFloat16ConvolutionWithCuDNNv8(); }

at::Tensor upload(const at::Tensor& tensor, c10::Device device) {
  if (!device.is_cuda()) return tensor.to(device);
  const c10::impl::VirtualGuardImpl streams(device.type());
  static const c10::Stream copying = streams.getStreamFromGlobalPool(device, /*isHighPriority=*/true);
  const c10::Stream computing = streams.getStream(device);
  const c10::StreamGuard guard(copying);
  at::Tensor copy = pinned_like(tensor).copy_(tensor).to(device);
  copy.record_stream(computing);  // Or the next upload could be given its memory while it is still being read.
  return copy;
}

at::Tensor download(const at::Tensor& tensor) { return pinned_like(tensor).copy_(tensor); }

}  // namespace unseen
