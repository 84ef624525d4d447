#include "unseen/models/model.h"

#include "unseen/core/format.h"

namespace unseen {

const LayerInfo& ModelInfo::layer(const std::string& wanted, const std::string& option) const {
  Strings names;
  for (const LayerInfo& known : layers) {
    if (known.name == wanted) return known;
    names.push_back(known.name);
  }
  throw Error(option, sformat("{} has no layer '{}'", name, wanted),
              suggestion(wanted, names) + "its layers are " + listed(names, 60));
}

void ModelInfo::require_fit(const Catalog& data) const {
  if (!data.inputs) return;
  const Indices& shape = data.inputs->shape;
  if (own_precision.empty() && shape != Indices{recipe.input.height, recipe.input.width, 3}) {
    throw Error(data.source,
                sformat("its tensors are [{}, {}, {}], and {} takes [3, {}, {}]", shape[2], shape[0], shape[1], name,
                        recipe.input.height, recipe.input.width),
                "give the images themselves, with no transform");
  }
  if (!data.inputs->has_negatives && recipe.mean != Recipe().mean) {
    throw Error(data.source, sformat("its tensors hold no negative value, but {} takes normalised images", name),
                "give the images themselves, with no transform, or normalise them; mean=0 takes them as they are");
  }
}

}  // namespace unseen
