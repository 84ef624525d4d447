#pragma once

#include <functional>
#include <map>
#include <string>

#include "unseen/core/files.h"

namespace unseen {

/// The members of a zip or tar file whose names are `wanted`, unpacked. Nothing is written under those names.
std::map<std::string, Mapping> read_archive(const fs::path& path,
                                            const std::function<bool(const std::string&)>& wanted);

}  // namespace unseen
