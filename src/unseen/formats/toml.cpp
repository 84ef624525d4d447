#include "unseen/formats/toml.h"

#include <toml++/toml.h>

#include <sstream>

#include "unseen/core/format.h"
#include "unseen/formats/table.h"

namespace unseen {

Json read_toml(const fs::path& path) {
  try {
    std::ostringstream json;
    json << toml::json_formatter(toml::parse(read_text(path, 10'000'000)));
    return Json::parse(json.str());
  } catch (const toml::parse_error& error) {
    throw Error(sformat("{}, line {}", path.string(), error.source().begin.line),
                sformat("it is not TOML ({})", error.description()),
                "write `key = value`, with text in straight quotes and lists in square brackets");
  }
}

}  // namespace unseen
