#include "unseen/data/clouds/wolfmix.h"
#include "unseen/ops/pool.h"
#include "unseen/ops/training.h"
#include "unseen/train/objective.h"

namespace unseen {
namespace {

class CloudEntropy final : public Objective {
 public:
  CloudEntropy(Indices targets, bool mixes) : targets_(std::move(targets)), mixes_(mixes) {}

  at::Tensor loss(const NativeModel& model, const std::vector<Batch>& batches) override {
    const Indices labels = gathered(targets_, batches.front().rows);
    const at::Tensor clouds = ops::as_positions(batches.front().tensors.at("image")).contiguous();
    const ops::TrainingScope& step = *ops::TrainingScope::current();
    const MixedClouds mixed = mixes_ ? rs_mix(clouds, QuickRandom(step.seed, "mix " + std::to_string(step.place.first)))
                                     : MixedClouds{clouds};

    at::Tensor logits;
    at::Tensor penalty;
    Taps taps;
    taps.want(logits_name, [&](const at::Tensor& x) { logits = x; });
    taps.want(penalty_name, [&](const at::Tensor& x) { penalty = x; });
    model.forward(ops::as_map(mixed.clouds, clouds.size(1)), taps);

    const at::Tensor log_p = logits.log_softmax(1);
    const auto against = [&](const Indices& truth) {
      constexpr double doubt = 0.2;  // Shared among the other classes.
      const at::Tensor own = log_p.gather(1, to_tensor(truth).unsqueeze(1).to(logits.device())).squeeze(1);
      return (doubt - 1) * own - (log_p.sum(1) - own) * (doubt / static_cast<double>(logits.size(1) - 1));
    };
    at::Tensor losses = against(labels);
    if (mixes_)
      losses = losses.lerp(against(gathered(labels, mixed.partners)), to_tensor(mixed.shares).to(logits.device()));
    return penalty.defined() ? losses.mean() + penalty : losses.mean();
  }

  bool is_separable() const override { return !mixes_; }

 private:
  Indices targets_;
  bool mixes_;
};

}  // namespace

std::unique_ptr<Objective> cloud_entropy(Indices targets, bool mixes) {
  return std::make_unique<CloudEntropy>(std::move(targets), mixes);
}

}  // namespace unseen
