#pragma once

#include <optional>
#include <string>

#include "unseen/core/options.h"
#include "unseen/data/head_classes.h"
#include "unseen/data/recipe.h"

namespace unseen {

/// How to load MODEL. Most of these supply what a bare file of weights does not say, or overrule a checkpoint.
struct ModelOptions {
  std::string resize = "checkpoint";
  std::string arch;
  std::string state_key;
  std::string labels;
  std::string templates;
  Strings size;
  Strings mean;
  Strings deviation;
  std::string filter = "auto";
  int64_t graph_k = 0;
  std::optional<Recipe> recipe;  ///< In place of the checkpoint's own. No option sets it,
  std::optional<Recipe>
      untrained;  ///< nor this: MODEL may be a name such as resnet18, for new weights and that recipe.

  void describe(Fields& fields);

  /// Whether size, mean and deviation are all given, so that no checkpoint need be asked for a recipe.
  bool gives_whole_recipe() const { return !size.empty() && !mean.empty() && !deviation.empty(); }
  /// The recipe, with what these options overrule.
  Recipe applied_to(Recipe recipe) const;
  /// The classes that `labels` names, if it is given. There must be one for each of the head's `outputs`.
  std::optional<HeadClasses> head_classes(std::optional<int64_t> outputs) const;
};

}  // namespace unseen
