#pragma once

#include "unseen/core/files.h"
#include "unseen/core/json.h"

namespace unseen {

/// A TOML file as a JSON object.
Json read_toml(const fs::path& path);

}  // namespace unseen
