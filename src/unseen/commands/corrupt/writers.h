#pragma once

#include "unseen/commands/context.h"
#include "unseen/data/corruptions/corruption.h"

namespace unseen::corrupt {

/// A file that is there already must hold these very bytes, which lets a run that was stopped go on.
void write_once(const fs::path& path, const std::string& bytes);

/// Writes the first `recipe.input.height` points of each cloud, clean and under each condition, as ModelNet-C is laid
/// out.
Result write_clouds(const Dataset& data, const Recipe& recipe, const std::vector<Condition>& conditions,
                    const fs::path& out, bool strict, const Runtime& runtime);

}  // namespace unseen::corrupt
