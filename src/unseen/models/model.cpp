#include "unseen/models/model.h"

#include "unseen/core/format.h"
#include "unseen/core/random.h"
#include "unseen/ops/backward.h"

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
  if (data.holds_clouds != recipe.takes_clouds()) {
    const auto kind = [](bool is_clouds) { return is_clouds ? "point clouds" : "pictures"; };
    throw Error(data.source,
                sformat("it holds {}, and {} takes {}", kind(data.holds_clouds), name, kind(recipe.takes_clouds())),
                data.holds_clouds ? "give a model that `unseen finetune` made of pointnet, dgcnn or rpc"
                                  : "give another model; or, if the folder also holds meshes, a CSV list of those");
  }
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

at::Tensor noise_inputs(int64_t images, int64_t channels, Size size) {
  at::Tensor pixels = at::empty({images, channels, size.height, size.width}, at::kFloat);
  Random random(0, "trace");  // Saved detectors hold what a model made of this.
  for (float& value : elements<float>(pixels)) value = static_cast<float>(4 * random.uniform() - 2);
  return pixels;
}

at::Tensor Model::gradient(const at::Tensor& pixels, const std::string& layer, const Goal& goal) const {
  return ops::gradient_at(pixels, [&](const at::Tensor& input) {
    at::Tensor value;
    Taps taps;
    taps.want(layer, [&](const at::Tensor& x) { value = goal(x); });
    forward(input, taps);
    return value;
  });
}

}  // namespace unseen
