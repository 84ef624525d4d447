#include "unseen/core/json.h"

#include "unseen/core/error.h"
#include "unseen/core/format.h"
#include "unseen/core/nesting.h"

namespace unseen {

ParsedJson parse_json_object(std::string_view text, const std::string& where, const std::string& remedy) {
  require_shallow(text, where, remedy);  // The parser's own hook for that takes quadratic time.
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
