#include "unseen/core/device.h"

#include <ATen/Context.h>
#include <dlfcn.h>

#include "unseen/core/error.h"

namespace unseen {

c10::Device open_device(const std::string& name) {
  if (name != "cuda") return c10::kCPU;
  if (dlopen("libtorch_cuda.so", RTLD_NOW | RTLD_GLOBAL) == nullptr) {
    throw Error("--device cuda", std::string("torch's CUDA libraries cannot be loaded: ") + dlerror(),
                "use --device cpu, or build against a CUDA wheel of torch");
  }
  if (!at::hasCUDA()) throw Error("--device cuda", "there is no usable GPU", "check the driver, or use --device cpu");
  return {c10::kCUDA, 0};
}

}  // namespace unseen
