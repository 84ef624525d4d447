#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "unseen/core/tensor.h"
#include "unseen/ops/path.h"
#include "unseen/ops/precision.h"

namespace unseen::ops {

/// To be called after a change to a weight that autograd's version counter did not see.
inline void mark_changed(const at::Tensor& weight) { weight.unsafeGetTensorImpl()->bump_version(); }

/// A layer's weights in the layout of its fast kernel, rebuilt when the precision or the weights change.
class PackedWeights {
 public:
  struct Value {
    at::Tensor weight;
    at::Tensor bias;
  };

  /// `sources` are all the tensors that the packed form derives from; undefined ones are ignored.
  explicit PackedWeights(std::vector<at::Tensor> sources) : sources_(std::move(sources)) {
    std::erase_if(sources_, [](const at::Tensor& source) { return !source.defined(); });
  }

  template <class Pack>
  Value get(Pack pack) const {
    if (c10::GradMode::is_enabled()) return pack();  // A kept value would belong to an earlier graph.
    int64_t version = 0;
    for (const at::Tensor& source : sources_) version += source._version();
    const std::scoped_lock lock(state_->mutex);
    if (state_->version != version || state_->type != operand_type()) {
      state_->value = pack();
      state_->version = version;
      state_->type = operand_type();
    }
    return state_->value;
  }

 private:
  struct State {
    std::mutex mutex;
    Value value;
    int64_t version = -1;
    at::ScalarType type = at::kFloat;
  };
  std::vector<at::Tensor> sources_;
  std::shared_ptr<State> state_ = std::make_shared<State>();  ///< Copies of a layer share their weights, so this too.
};

}  // namespace unseen::ops
