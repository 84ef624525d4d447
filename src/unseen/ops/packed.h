#pragma once

#include <memory>
#include <mutex>
#include <tuple>
#include <vector>

#include "unseen/core/tensor.h"
#include "unseen/ops/kernels/product.h"
#include "unseen/ops/path.h"

namespace unseen::ops {

/// To be called after a change to a weight that autograd's version counter did not see.
inline void mark_changed(const at::Tensor& weight) { weight.unsafeGetTensorImpl()->bump_version(); }

/// What a layer works out from its weights, such as the layout of its fast kernel. It is rebuilt when they change.
template <class Value>
class Packed {
 public:
  /// `sources` are all the tensors that the packed form derives from; undefined ones are ignored.
  explicit Packed(std::vector<at::Tensor> sources) : sources_(std::move(sources)) {
    std::erase_if(sources_, [](const at::Tensor& source) { return !source.defined(); });
  }

  /// Only the value for the latest operand type is kept.
  template <class Pack>
  Value get(Pack pack, kernels::Operand operand = kernels::Operand::fp32) const {
    if (c10::GradMode::is_enabled()) return pack();  // A kept value would belong to an earlier graph.
    int64_t version = 0;
    for (const at::Tensor& source : sources_) version += source._version();
    const Key key = {version, operand, kernels::panel_step()};
    const std::scoped_lock lock(state_->mutex);
    if (state_->key != key) {
      state_->key = {};
      state_->value = Value();  // So that the new one can have its memory.
      state_->value = pack();
      state_->key = key;
    }
    return state_->value;
  }

 private:
  using Key = std::tuple<int64_t, kernels::Operand, int64_t>;
  struct State {
    std::mutex mutex;
    Value value;
    Key key;
  };
  std::vector<at::Tensor> sources_;
  std::shared_ptr<State> state_ = std::make_shared<State>();  ///< Copies of a layer share their weights, so this too.
};

}  // namespace unseen::ops
