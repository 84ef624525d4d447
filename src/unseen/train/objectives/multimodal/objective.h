#pragma once

#include "unseen/models/multimodal/network.h"
#include "unseen/train/objective.h"
#include "unseen/train/objectives/multimodal/bank.h"

namespace unseen::multimodal {

/// One frame, already seen through its window, as a batch. Each Kind is under its name, where the frame has it, and
/// "has" says which.
Batch batch_of(int64_t row, const Frame& frame, const Network& network);

/// The terms that a stage of training adds up.
struct Targets {
  bool samples = false;
  bool cells = false;       ///< The dense term and the two sparse ones.
  at::Tensor part_weights;  ///< If defined, the frames with masks are parsed.
};

inline constexpr std::array term_names = {"sample", "dense", "joint", "cross", "parsing"};

/// HCMoCo, and what is left of it with fewer targets.
class Hcmoco final : public Objective {
 public:
  /// `holders` are the training frames that have each modality.
  Hcmoco(Network& network, const std::array<Indices, modalities.size()>& holders, const std::string& frozen_layer,
         uint64_t seed);

  void aim_at(Targets targets) { targets_ = std::move(targets); }
  /// The mean loss and accuracy of each term that there has been since the last call.
  Json take_tally() const;

  /// The cells of the dense map that were drawn where each depth map has depth, [images, cells], and how often each.
  static std::pair<at::Tensor, at::Tensor> draw_cells(const at::Tensor& has_depth, uint64_t seed);

  at::Tensor loss(const NativeModel& model, const std::vector<Batch>& batches) override;
  bool trains_model() const override { return false; }
  bool is_separable() const override { return false; }
  NamedTensors state() const override { return state_; }

 private:
  class Step;

  const Network& network_;
  std::vector<Bank> banks_;
  Targets targets_;
  at::Tensor tally_;  ///< For each term: the sums of its losses and of its accuracies, and their number.
  NamedTensors state_;
};

}  // namespace unseen::multimodal
