#pragma once

#include "unseen/formats/safetensors.h"
#include "unseen/train/options.h"

namespace unseen {

/// Starts the names of an objective's own tensors.
constexpr const char* objective_prefix = "objective.";

/// AdamW (Loshchilov and Hutter 2019) or SGD with plain or Nesterov momentum, as PyTorch defines them, with clipping.
class Optimizer {
 public:
  /// Trains those of `tensors` that require a gradient.
  Optimizer(const NamedTensors& tensors, TrainOptions options);

  std::vector<at::Tensor> gradients() const;
  /// The length of all of them together.
  double gradient_norm() const;
  /// Makes the update that follows `done` earlier ones from the gradients over `divisor`, and clears them.
  void update(int64_t done, double divisor);

  /// The running averages themselves: writing to them restores a saved run.
  NamedTensors state() const;

 private:
  struct Parameter {
    std::string name;
    at::Tensor value;
    at::Tensor mean;
    at::Tensor square;  ///< For AdamW alone.
  };

  std::vector<Parameter> parameters_;
  TrainOptions options_;
};

}  // namespace unseen
