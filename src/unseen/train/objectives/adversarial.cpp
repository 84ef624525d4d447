// T-ADV. A critic learns which domain an embedding is from, and the network gets its gradient reversed: Ganin et al.
// 2016, arXiv:1505.07818.
#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/linear.h>

#include "unseen/core/format.h"
#include "unseen/ops/backward.h"
#include "unseen/train/objectives/adaptation.h"
#include "unseen/train/parameters.h"

namespace unseen::adapt {
namespace {

class Adversarial final : public Adaptation {
 public:
  explicit Adversarial(const Setting& setting) : Adaptation(setting) {
    constexpr int64_t hidden = 512;
    Random random(setting.seed, "critic");
    critic_ = {new_layer(setting.start.head.size(1), hidden, random, setting.device),
               new_layer(hidden, hidden, random, setting.device), new_layer(hidden, 1, random, setting.device)};
  }

  NamedTensors state() const override {
    NamedTensors tensors = Adaptation::state();
    for (size_t i = 0; i < critic_.size(); ++i) {
      tensors[sformat("critic.{}.weight", i)] = critic_[i].weight;
      tensors[sformat("critic.{}.bias", i)] = critic_[i].bias;
    }
    return tensors;
  }

 private:
  at::Tensor added_loss(const at::Tensor& source, const at::Tensor& target,
                        const std::vector<Batch>& /*batches*/) override {
    at::Tensor x = ops::scale_gradient(at::cat({source, target}), -ramp());
    for (size_t i = 0; i < critic_.size(); ++i)
      x = at::linear(i > 0 ? x.relu() : x, critic_[i].weight, critic_[i].bias);
    return at::binary_cross_entropy_with_logits(
        x, at::cat({x.new_zeros({source.size(0), 1}), x.new_ones({target.size(0), 1})}));
  }

  std::vector<ops::Affine> critic_;
};

}  // namespace

Method adversarial() { return {"adv", "features that a critic cannot tell the domain from", make<Adversarial>}; }

}  // namespace unseen::adapt
