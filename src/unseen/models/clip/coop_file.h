#pragma once

#include "unseen/models/clip/text_head.h"

namespace unseen::clip {

/// The prompts in a checkpoint of the authors' CoOp or CoCoOp, which stores neither the `position` nor the classes.
/// Class-specific ones are refused unless they were learned on exactly these `names`, whose `labels` they take.
Prompts read_coop_file(const fs::path& file, const std::string& position, const Reader& reader, const Strings& names,
                       const Strings& labels);

}  // namespace unseen::clip
