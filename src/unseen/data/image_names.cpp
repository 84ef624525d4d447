#include "unseen/data/image_names.h"

#include <map>

#include "unseen/data/listing.h"

namespace unseen {

Strings plain_names(const Catalog& catalog) {
  const auto visible = [](const std::string& name) { return name.starts_with('.') ? '_' + name : name; };
  Strings names;
  for (const fs::path path : catalog.names)
    names.push_back(visible(has_sample_extension(path.native()) ? path.stem() : path.filename()));
  for (const bool by_path : {true, false}) {
    std::map<std::pair<int64_t, std::string>, Indices> uses;
    for (int64_t row = 0; row < catalog.size(); ++row) uses[{catalog.labels[row], names[row]}].push_back(row);
    for (const auto& [name, rows] : uses) {
      for (size_t i = 0; i < rows.size() && rows.size() > 1; ++i)
        names[rows[i]] =
            by_path ? visible(replaced(catalog.names[rows[i]], "/", "_")) : name.second + '~' + std::to_string(i);
    }
  }
  return names;
}

}  // namespace unseen
