#pragma once

#include "unseen/data/frames/frame.h"
#include "unseen/models/checkpoint.h"
#include "unseen/models/multimodal/graph_encoder.h"

/// HCMoCo's networks (Hong et al. 2022, arXiv:2203.13815).
namespace unseen::multimodal {

/// Of every embedding and feature.
constexpr int64_t feature_width = 128;
/// Pixels along a cell of the dense map.
constexpr int64_t cell_side = 4;

/// What a backbone gives for a batch: see `pyramid`.
using Maps = std::vector<at::Tensor>;

/// A backbone, and the two layers that read its maps. All that they give is fp32, and of length 1 along the last axis.
class ImageEncoder {
 public:
  ImageEncoder(std::unique_ptr<NativeModel> backbone, const Weights& own);

  NativeModel& backbone() const { return *backbone_; }
  Maps operator()(const at::Tensor& pixels) const;

  /// [batch, feature_width]
  at::Tensor embedding(const Maps& maps) const;
  /// The dense map, [batch, side, side, feature_width].
  at::Tensor features(const Maps& maps) const;
  /// The same at some cells alone, which are numbered by rows: [batch, cells, feature_width].
  at::Tensor features_at(const Maps& maps, const at::Tensor& cells) const;

 private:
  int64_t side() const { return backbone_->info().recipe.input.height / cell_side; }

  std::unique_ptr<NativeModel> backbone_;
  int64_t channels_;
  ops::Affine global_;
  ops::Linear dense_;
};

class Network {
 public:
  /// From the checkpoints that the two backbones start as.
  Network(std::span<const Checkpoint> checkpoints, int64_t parts, uint64_t seed, c10::Device device);

  const ImageEncoder& encoder(Kind image) const { return encoders_[image]; }
  c10::Device device() const { return encoders_.front().backbone().info().device; }
  int64_t input_side() const { return encoders_.front().backbone().info().recipe.input.height; }

  /// Of keypoints, the embedding and the feature of each joint, both of length 1.
  std::pair<at::Tensor, at::Tensor> encode(const at::Tensor& joints) const;
  /// From a dense map, the logits of each pixel: [batch, parts, height, width].
  at::Tensor parse(const at::Tensor& features) const;

  /// Asks for the gradient of every weight but those up to that layer of the backbones, and gives all its tensors.
  NamedTensors make_trainable(const std::string& frozen_layer);

 private:
  Weights own_;
  std::vector<ImageEncoder> encoders_;
  GraphEncoder graph_;
  ops::Affine graph_head_;
  ops::Conv hidden_;
  ops::Conv classifier_;
};

}  // namespace unseen::multimodal
