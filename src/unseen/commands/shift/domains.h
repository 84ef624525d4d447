#pragma once

#include "unseen/commands/shift/sets.h"

namespace unseen::shift {

/// The subfolders of DATA, if each holds much the same classes; else none.
Strings find_domains(const fs::path& folder);

/// Fits a probe on each domain, and tests it on all. The first is followed through the layers. `typed` may be "all".
Result domain_matrix(const Inputs& inputs, const Strings& typed, const PoolOptions& pooling, const Context& context);

}  // namespace unseen::shift
