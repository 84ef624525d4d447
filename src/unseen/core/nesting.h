#pragma once

#include <string>
#include <string_view>

namespace unseen {

/// Throws if the brackets of this JSON or TOML nest too deeply, since copying or printing a value recurses.
void require_shallow(std::string_view text, const std::string& where, const std::string& remedy);

}  // namespace unseen
