#pragma once

#include "unseen/models/architecture.h"

/// What the architectures' `cut` functions share.
namespace unseen {

/// Keeps `stages` stages, the last of them with `blocks` blocks unless that is 0. `lists` are the keys that hold a
/// value for each stage, starting with the depths, and `count_key`, if the config has one, says how many there are.
bool keep_stages(ParsedJson& config, int64_t stages, int64_t blocks, const Strings& lists,
                 const std::string& count_key = "");

/// For ResNet and BiT in `transformers`.
bool cut_residual_network(ParsedJson& config, CutPoint point);

/// For the vision transformers of `transformers`.
bool cut_transformer(ParsedJson& config, CutPoint point);

}  // namespace unseen
