#pragma once

#include <filesystem>
#include <map>
#include <set>

#include "unseen/core/text.h"

namespace unseen {

/// Class names in the order of a head's outputs, as people keep them: one on each line, or on one line with commas;
/// each with its number, before or after it; or as a JSON list, or object from name to number or back. `where` is for
/// messages.
Strings parse_class_names(std::string_view text, const std::string& where);

/// The same, from the value of an `option`: a list, or the path of a file.
Strings read_class_names(const std::string& value, const std::string& option);

/// From a table of two columns, what it gives each of those `classes` that it names, in whatever letter case. `what`
/// the second column holds is for messages.
std::map<std::string, std::string> read_class_table(const std::filesystem::path& file,
                                                    const std::set<std::string>& classes, const std::string& what);

}  // namespace unseen
