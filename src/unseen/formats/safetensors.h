#pragma once

#include <map>
#include <string>

#include "unseen/core/files.h"
#include "unseen/core/tensor.h"

namespace unseen {

using NamedTensors = std::map<std::string, at::Tensor>;

struct Safetensors {
  NamedTensors tensors;
  std::map<std::string, std::string> metadata;
};

/// Maps the file: a tensor's bytes are read when they are first used.
Safetensors read_safetensors(const fs::path& path);
/// The same, of a file that is mapped already.
Safetensors read_safetensors(const Mapping& file, const fs::path& path);

void write_safetensors(const fs::path& path, const Safetensors& content);
/// What `write_safetensors` would write.
std::string safetensors_bytes(const Safetensors& content);

}  // namespace unseen
