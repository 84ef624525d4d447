#pragma once

#include <memory>

#include "unseen/core/runtime.h"
#include "unseen/data/derived.h"
#include "unseen/features/features.h"
#include "unseen/models/model.h"
#include "unseen/ops/matmul.h"

namespace unseen::ood {

/// What gives the logits: a linear layer on the embedding or, failing that, some of the logits that a pass kept.
class Head {
 public:
  Head() = default;
  explicit Head(const ops::Affine& affine);
  explicit Head(const Indices& outputs) : outputs_(to_tensor(outputs)) {}
  /// From what `state` gave.
  explicit Head(const NamedTensors& state);
  NamedTensors state() const;

  bool is_linear() const { return packed_ != nullptr; }
  /// 0 if there is no head.
  int64_t size() const { return is_linear() ? weight().size(0) : outputs_.defined() ? outputs_.size(0) : 0; }
  const at::Tensor& weight() const { return affine_.weight; }
  const at::Tensor& bias() const { return affine_.bias; }
  /// In fp64, of embeddings or of kept logits. Autograd follows it if they ask for a gradient.
  at::Tensor operator()(const at::Tensor& read) const;

 private:
  ops::Affine affine_;
  std::shared_ptr<const ops::RowBank> packed_;
  at::Tensor outputs_;
};

/// A set of images, as what one pass kept of them.
struct Examples {
  std::shared_ptr<const Features> features;  ///< May hold further rows, which are never copied or read.
  SharedData data;                           ///< The images of all those rows. Null for saved features.
  Indices rows;
  Indices labels;  ///< Of each of `rows`, as outputs of the head; or empty.

  int64_t size() const { return std::ssize(rows); }
  const std::string& name(int64_t i) const { return features->catalog.names[rows[i]]; }
  Examples subset(const Indices& places) const {
    return {features, data, gathered(rows, places), labels.empty() ? labels : gathered(labels, places)};
  }
  /// A layer of all rows, or the logits.
  const at::Tensor& column(const std::string& name) const;
};

/// How detectors read examples.
struct Lens {
  const Model* model = nullptr;  ///< Null for saved features.
  std::string pool = "auto";
  std::string embedding;  ///< The layer that the head reads.
  Head head;
  Strings layers;  ///< Those that a detector with `Needs::layers` may read, shallowest first.
};

/// Some examples, in memory.
struct Rows {
  const Examples& set;
  Indices places;     ///< In the set.
  at::Tensor h;       ///< [rows, width] in fp32: the layer that the detector reads.
  at::Tensor z;       ///< [rows, outputs] in fp64, if there is a head.
  at::Tensor pixels;  ///< The network's input, for a detector with `Needs::images`.
  /// What else a scorer finds for each row: "maps" of scores by position, [rows, down, across]; "classes", if it has a
  /// classifier of its own; and "computed", the share of the network that it ran.
  mutable NamedTensors extras;

  at::Tensor column(const std::string& name) const;
  at::Tensor labels() const { return to_tensor(gathered(set.labels, places)); }
};

/// Examples that are read in blocks, so that a million need not fit in memory.
struct Reader {
  const Examples& set;
  const Lens& lens;
  std::string layer;
  bool with_logits = true;
  bool with_images = false;

  int64_t size() const { return set.size(); }
  int64_t width() const { return set.column(layer).size(1); }
  Rows rows(Indices places) const;
  /// At most that many, drawn by their names and the seed.
  Rows sample(int64_t most, uint64_t seed) const;
  /// Visits every block in order.
  void for_each(const std::function<void(const Rows&)>& visit) const;
  /// What `compute` gives for each block, joined along the rows. All threads share the blocks, under that `task`.
  /// So do the `ranks`, if it runs the network.
  at::Tensor map(const Runtime& runtime, const std::string& task, const std::function<at::Tensor(const Rows&)>& compute,
                 const Ranks& ranks = {}) const;
};

}  // namespace unseen::ood
