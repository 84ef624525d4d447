#pragma once

#include <functional>
#include <memory>

#include "unseen/data/dataset.h"
#include "unseen/data/recipe.h"

/// Data sets that are made from others, which they keep alive.
namespace unseen {

using SharedData = std::shared_ptr<const Dataset>;

/// Some rows of `whole`, in order. What it skipped stays its own.
std::unique_ptr<Dataset> subset(const SharedData& whole, Indices rows);

/// Those rows under a catalog of their own.
SharedData recatalogued(const SharedData& whole, Indices rows, Catalog catalog);

/// Those rows, with what `whole` skipped.
inline SharedData rows_of(const SharedData& whole, const Indices& rows) {
  return recatalogued(whole, rows, whole->catalog().subset(rows));
}

/// Each sample after `change`, whose outcome must follow from the sample's image and name, and from `key`.
SharedData changed(const SharedData& base, const std::string& key, std::function<void(Sample&)> change);

/// Decodes each image once, and holds it framed by the recipe; or as it is, if it `stays`, which no cloud is asked.
/// Many are held in a temporary file.
SharedData held(const SharedData& base, const Recipe& recipe, bool (*stays)(Size) = nullptr);

}  // namespace unseen
