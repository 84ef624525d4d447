// T-MME. The head raises the entropy of the target's predictions, which draws its class vectors towards the target, and
// the network lowers it: Saito et al. 2019, arXiv:1904.06487.
#include "unseen/ops/backward.h"
#include "unseen/train/objectives/adaptation.h"

namespace unseen::adapt {
namespace {

class MinimaxEntropy final : public Adaptation {
 public:
  explicit MinimaxEntropy(const Setting& setting) : Adaptation(setting, Head::cosine) {}

 private:
  at::Tensor added_loss(const at::Tensor& /*source*/, const at::Tensor& target,
                        const std::vector<Batch>& /*batches*/) override {
    constexpr double weight = 0.1;
    return -weight * ramp() * mean_entropy(logits(ops::scale_gradient(target, -1)).log_softmax(1));
  }
};

}  // namespace

Method minimax_entropy() {
  return {"mme", "the head raises the entropy on the target, and the network lowers it", make<MinimaxEntropy>};
}

}  // namespace unseen::adapt
