#include "unseen/data/batch.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include <mutex>

#include "unseen/core/device.h"
#include "unseen/data/clouds/cloud.h"

namespace unseen {
namespace {

/// A larger image costs more to hold and to upload than to shrink where it is.
bool suits_device(const at::Tensor& image) {
  constexpr int64_t longest_side = 768;
  return !image.is_floating_point() && std::max(image.size(0), image.size(1)) <= longest_side;
}

/// Neighbours that are alike travel, and are framed, together.
at::Tensor inputs_of(at::TensorList images, const std::vector<bool>& is_framed, const Recipe& recipe,
                     c10::Device device) {
  std::vector<at::Tensor> runs;
  for (size_t first = 0, end = 0; first < images.size(); first = end) {
    while (end < images.size() && is_framed[end] == is_framed[first] && images[end].sizes() == images[first].sizes())
      ++end;
    const at::Tensor run = upload(at::stack(images.slice(first, end - first)), device);
    static std::mutex
        queue;  // So that the large temporaries of one run serve the next, however many threads there are.
    const std::scoped_lock lock(queue);
    runs.push_back(is_framed[first] ? run : recipe.frame(run));
  }
  return recipe.normalise((runs.size() == 1 ? runs.front() : at::cat(runs)).contiguous());
}

void take_depth(Sample& sample) {
  if (!sample.depth.defined()) {
    throw Error(sample.name, "the model is an encoder of depth, and this is not a 16-bit grey image, or was altered",
                "give 16-bit PNG files of millimetres; `shift`, `audit` and corruptions alter them, and need a model "
                "of colour pictures");
  }
  sample.tensors.at("image") = sample.depth;
  sample.changes.clear();
}

}  // namespace

Batch concatenated(std::span<const Batch> parts) {
  Batch batch;
  std::map<std::string, std::vector<at::Tensor>> columns;
  for (const Batch& part : parts) {
    batch.rows.insert(batch.rows.end(), part.rows.begin(), part.rows.end());
    batch.skipped.insert(batch.skipped.end(), part.skipped.begin(), part.skipped.end());
    for (const auto& [name, tensor] : part.tensors) columns[name].push_back(tensor);
  }
  for (const auto& [name, tensors] : columns) batch.tensors[name] = at::cat(tensors);
  return batch;
}

Batch load_batch(const Dataset& data, std::span<const int64_t> rows, const Recipe& recipe, bool strict,
                 const Framing& framing, const IsKnown& is_known, c10::Device device) {
  Batch batch;
  std::vector<bool> is_framed;
  std::map<std::string, std::vector<at::Tensor>> columns;
  for (const int64_t row : rows) {
    try {
      std::optional<Sample> loaded = is_known ? data.load_unless(row, is_known) : data.load(row);
      if (!loaded) continue;
      Sample& sample = *loaded;
      at::Tensor& image = sample.tensors.at("image");
      if (recipe.takes_depth) take_depth(sample);
      const bool waits = !device.is_cpu() && !framing && !sample.is_framed && suits_device(image);
      if (waits) recipe.resized({image.size(0), image.size(1)});  // For its errors.
      if (!waits && (!sample.is_framed || (framing && is_cloud(image))))
        image = framing ? framing(sample) : recipe.frame(image);
      if (is_cloud(image)) {
        recipe.require_enough(image.size(0));
        image = image.unsqueeze(1);
        if (!batch.rows.empty() && image.sizes() != columns["image"].front().sizes()) {
          batch.deferred.push_back(row);
          continue;
        }
      }
      is_framed.push_back(!waits);
      for (const auto& [name, tensor] : sample.tensors) columns[name].push_back(tensor);
      batch.rows.push_back(row);
      batch.changes.push_back(std::move(sample.changes));
    } catch (const Error& error) {
      batch.skipped.push_back({data.catalog().names[row], error.cause(), error.remedy()});
      if (strict) throw batch.skipped.back().refusal();
    }
  }
  for (const auto& [name, tensors] : columns) {
    batch.tensors[name] =
        name == "image" ? inputs_of(tensors, is_framed, recipe, device) : at::stack(tensors).contiguous();
  }
  return batch;
}

}  // namespace unseen
