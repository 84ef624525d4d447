#pragma once

#include "unseen/commands/prompt/examiner.h"

namespace unseen::prompt {

/// The first entry is zero-shot. The headline is the second, if there is one.
Result report(const PromptOptions& options, const Task& task, const std::vector<Features>& features,
              const std::vector<Entry>& entries, const clip::Reader& reader, uint64_t first_seed);

}  // namespace unseen::prompt
