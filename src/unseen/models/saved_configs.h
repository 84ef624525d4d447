#pragma once

#include <map>
#include <string>

#include "unseen/models/model.h"

namespace unseen {

/// The key of config.json that marks an encoder of depth maps, and its value.
constexpr const char* depth_key = "depth_format_version";
constexpr int64_t depth_format_version = 1;

/// The JSON files of a checkpoint, by name: `config` with the model's classes, and its recipe, as `library` ("timm" or
/// "transformers") states them. `is_altered` says that the head is no longer the one that `config` describes.
std::map<std::string, ParsedJson> saved_configs(const std::string& library, ParsedJson config, const ModelInfo& model,
                                                bool is_altered);

}  // namespace unseen
