#pragma once

#include <map>
#include <string>

#include "unseen/models/model.h"

namespace unseen {

/// The JSON files of a checkpoint, by name: `config` with the model's classes, and its recipe, as `library` ("timm" or
/// "transformers") states them.
std::map<std::string, ParsedJson> saved_configs(const std::string& library, ParsedJson config, const ModelInfo& model);

}  // namespace unseen
