#pragma once

#include "unseen/commands/adapt/options.h"

namespace unseen::adapt {

/// Some images of one domain.
struct Images {
  SharedData data;
  at::Tensor embeddings;  ///< By the model as it was given. Undefined until `examine`.
};

/// One source, and a target to adapt to.
struct Pair {
  std::string source_name;
  std::string target_name;
  Images source;
  Images unlabelled;  ///< The target's images to train on, without their labels.
  Images test;
  Indices scored;  ///< The rows of `test` whose class is known and is one of the source's,
  Indices truth;   ///< and that class for each.

  std::string name() const { return source_name + " to " + target_name; }
};

/// Those that the options ask for, with the pairs of one source together. Throws for labels that do not fit.
std::vector<Pair> open_pairs(const AdaptOptions& options, const Context& context);

/// Runs the model over each set, leaves out the images that cannot be read, and decides which are scored.
void examine(std::vector<Pair>& pairs, const Model& model, const Context& context, Result& result);

}  // namespace unseen::adapt
