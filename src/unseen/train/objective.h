#pragma once

#include <memory>
#include <vector>

#include "unseen/models/native_model.h"
#include "unseen/train/stream.h"

namespace unseen {

/// What a training method minimises.
class Objective {
 public:
  virtual ~Objective() = default;

  /// `batches` holds one for each of the run's streams, none of them empty.
  virtual at::Tensor loss(const NativeModel& model, const std::vector<Batch>& batches) = 0;

  /// Called before the step that follows `done` earlier ones.
  virtual void begin_step(int64_t /*done*/) {}
  /// Called before the model is measured or saved, to write into it what has been learned outside it.
  virtual void publish(const NativeModel& /*model*/) const {}

  /// Whether the model's weights are trained, and not only the objective's own tensors.
  virtual bool trains_model() const { return true; }
  /// If they are, whether that one is. A batch norm that is not also keeps its statistics.
  virtual bool trains(const at::Tensor& /*weight*/) const { return true; }
  /// Whether the loss is a mean over samples, so that a batch gives the same gradient when it is taken in parts.
  virtual bool is_separable() const { return true; }
  /// Tensors of its own, which are saved and restored with the run. Those that require a gradient are trained.
  virtual NamedTensors state() const { return {}; }
};

/// `targets` holds the right output for each row of the first stream's data.
std::unique_ptr<Objective> cross_entropy(Indices targets);

/// The same for point clouds: with smoothed labels, the network's own penalty, and RSMix if it `mixes`.
std::unique_ptr<Objective> cloud_entropy(Indices targets, bool mixes);

}  // namespace unseen
