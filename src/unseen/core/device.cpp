#include "unseen/core/device.h"

#include <ATen/Context.h>
#include <dlfcn.h>

#include "unseen/core/files.h"

namespace unseen {

c10::Device open_device(const std::string& name) {
  if (name != "cuda") return c10::kCPU;
  Dl_info loaded{};
  dladdr(reinterpret_cast<void*>(&at::globalContext), &loaded);
  const fs::path library = fs::path(loaded.dli_fname).replace_filename("libtorch_cuda.so");
  if (dlopen(library.c_str(), RTLD_NOW | RTLD_GLOBAL) == nullptr) {
    throw Error("--device cuda", std::string("torch's CUDA libraries cannot be loaded: ") + dlerror(),
                "use --device cpu, or build against a CUDA wheel of torch");
  }
  if (!at::hasCUDA()) throw Error("--device cuda", "there is no usable GPU", "check the driver, or use --device cpu");
  return {c10::kCUDA, 0};
}

}  // namespace unseen
