#pragma once

#include <map>
#include <memory>
#include <string>

#include "unseen/models/architecture.h"

namespace unseen {

/// A network that we run ourselves, and can therefore train and save.
class NativeModel final : public Model {
 public:
  /// The content of each, by name.
  using Files = std::map<std::string, std::string>;

  struct Parts {
    ModelInfo info;
    std::unique_ptr<Backbone> backbone;
    /// Each reads an equal share of the embedding, and their logits are averaged. Only a distilled DeiT has two.
    std::vector<ops::Affine> heads;
    NamedTensors tensors;                       ///< All that the layers hold, under the keys of a saved checkpoint.
    std::map<std::string, ParsedJson> configs;  ///< Such a checkpoint's other files.
    /// From the embedding to the logits, for a head that is not linear. Such a model cannot be trained.
    std::function<at::Tensor(const at::Tensor&)> classify;
    /// Gives the files of a checkpoint that is more than `tensors` and `configs`.
    std::function<Files(const NamedTensors&)> write;
  };
  explicit NativeModel(Parts parts) : parts_(std::move(parts)) {}

  const ModelInfo& info() const override { return parts_.info; }
  void forward(const at::Tensor& pixels, Taps& taps) const override;
  std::string digest(const Runtime& runtime) const override;
  ops::Affine head() const override;

  /// One output of the network, as it is: a layer's name, or `logits_name`.
  at::Tensor output(const at::Tensor& pixels, const std::string& name) const;

  /// The very tensors that the layers use: to write to them is to change the model.
  const NamedTensors& tensors() const { return parts_.tensors; }
  int64_t weight_count() const;
  const std::vector<ops::Affine>& heads() const { return parts_.heads; }
  const ParsedJson& config() const { return parts_.configs.at("config.json"); }

  /// Copies the weights to a device, or out of the file that they are mapped from.
  void copy_to(c10::Device device);
  /// Asks for the gradient of every weight, but for those that `frozen_layer`, if given, depends on.
  void make_trainable(const std::string& frozen_layer = "");

  /// Whether a batch norm is being trained, so that each image's output depends on the rest of its batch.
  bool learns_batch_statistics() const;

  /// A checkpoint that we and the model's own library open.
  Files files() const;

 private:
  Parts parts_;
};

/// Copies the tensors to a device in place, so that the layers which hold them follow.
void move_tensors(const NamedTensors& tensors, c10::Device device);

/// A file of weights as PyTorch's libraries expect it.
std::string state_dict_bytes(NamedTensors tensors);

}  // namespace unseen
