#include "unseen/formats/toml.h"

#include <toml++/toml.h>

#include <sstream>

#include "unseen/core/format.h"
#include "unseen/core/nesting.h"
#include "unseen/formats/table.h"

namespace unseen {

Json read_toml(const fs::path& path) {
  const std::string text = read_text(path, 10'000'000);
  constexpr const char* remedy = "check that this is the file you meant";
  require_shallow(text, path, remedy);
  // Each dot in a key is a further level, which the parser does not bound.
  if (constexpr int64_t most = 10'000; std::ranges::count(text, '.') > most)
    throw Error(path, sformat("it holds over {} dots", with_commas(most)), remedy);
  try {
    std::ostringstream json;
    json << toml::json_formatter(toml::parse(text));
    return Json::parse(json.str());
  } catch (const toml::parse_error& error) {
    throw Error(sformat("{}, line {}", path.string(), error.source().begin.line),
                sformat("it is not TOML ({})", error.description()),
                "write `key = value`, with text in straight quotes and lists in square brackets");
  }
}

}  // namespace unseen
