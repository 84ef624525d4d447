#pragma once

#include <string>

#include "unseen/data/recipe.h"
#include "unseen/models/config.h"
#include "unseen/models/repository.h"

namespace unseen {

/// The recipe of a transformers checkpoint's image processor. `usual_processor` ("ViT") stands in if it names none.
Recipe transformers_recipe(Repository& repository, const std::string& usual_processor);

/// The recipe in an open_clip config.
Recipe open_clip_recipe(const Config& config);

/// The recipe in a timm config, at the size that the model was trained at or the one it is usually tested at.
Recipe timm_recipe(const Config& config, bool test_size);

}  // namespace unseen
