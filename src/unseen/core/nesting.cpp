#include "unseen/core/nesting.h"

#include "unseen/core/error.h"
#include "unseen/core/format.h"

namespace unseen {

void require_shallow(std::string_view text, const std::string& where, const std::string& remedy) {
  constexpr int deepest = 64;
  bool in_text = false;
  int64_t depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '\\') ++at;
    if (letter == '"') in_text = !in_text;
    if (!in_text && (letter == ']' || letter == '}')) --depth;
    if (!in_text && (letter == '[' || letter == '{') && ++depth > deepest)
      throw Error(where, sformat("it is nested more than {} deep", deepest), remedy);
  }
}

}  // namespace unseen
