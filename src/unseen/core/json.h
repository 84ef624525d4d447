#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace unseen {

/// Keeps keys in the order in which they were set. Look-ups are linear, so this is for what we write.
using Json = nlohmann::ordered_json;
/// For what we read: a checkpoint's labels can run to tens of thousands of keys.
using ParsedJson = nlohmann::json;

/// Parses a JSON object, or throws an Error that names `where` and gives `remedy`.
ParsedJson parse_json_object(std::string_view text, const std::string& where, const std::string& remedy);

/// Bytes that are not UTF-8, as file names may hold, become U+FFFD. An `indent` of -1 gives one line.
std::string dump_json(const Json& value, int indent = -1);

}  // namespace unseen
