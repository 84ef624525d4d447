#pragma once

#include "unseen/formats/safetensors.h"

namespace unseen {

/// The state dict in a file written by `torch.save`, in its zip format or either older one. Nothing in it is executed.
/// The state dict may be wrapped in other dicts. `key` ("model_ema", "nets/teacher") says which, if there are several.
NamedTensors read_torch_file(const fs::path& path, const std::string& key);

}  // namespace unseen
