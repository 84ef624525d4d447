#include "unseen/core/json.h"

#include "unseen/core/error.h"
#include "unseen/core/format.h"

namespace unseen {

ParsedJson parse_json_object(std::string_view text, const std::string& where, const std::string& remedy) {
  // Copying or printing a value recurses, so depth is bounded here. The parser's own hook for that takes quadratic
  // time.
  constexpr int deepest = 64;
  bool in_text = false;
  int64_t depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '\\') ++at;
    if (letter == '"') in_text = !in_text;
    if (!in_text && (letter == ']' || letter == '}')) --depth;
    if (!in_text && (letter == '[' || letter == '{') && ++depth > deepest)
      throw Error(where, sformat("its JSON is nested more than {} deep", deepest), remedy);
  }
  try {
    ParsedJson value = ParsedJson::parse(text);
    if (!value.is_object()) throw Error(where, "it does not hold a JSON object", remedy);
    return value;
  } catch (const ParsedJson::exception& error) {
    const std::string_view detail = error.what();
    throw Error(where, sformat("it is not valid JSON ({})", detail.substr(detail.find(' ') + 1)), remedy);
  }
}

std::string dump_json(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace unseen
