#include <ATen/ops/cross_entropy_loss.h>

#include "unseen/train/objective.h"

namespace unseen {
namespace {

class CrossEntropy final : public Objective {
 public:
  explicit CrossEntropy(Indices targets) : targets_(std::move(targets)) {}

  at::Tensor loss(const NativeModel& model, const std::vector<Batch>& batches) override {
    const at::Tensor logits = model.output(batches.front().tensors.at("image"), logits_name);
    return at::cross_entropy_loss(logits, to_tensor(gathered(targets_, batches.front().rows)).to(logits.device()));
  }

 private:
  Indices targets_;
};

}  // namespace

std::unique_ptr<Objective> cross_entropy(Indices targets) { return std::make_unique<CrossEntropy>(std::move(targets)); }

}  // namespace unseen
