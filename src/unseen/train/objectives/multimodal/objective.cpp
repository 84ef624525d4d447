#include "unseen/train/objectives/multimodal/objective.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/maximum.h>
#include <ATen/ops/stack.h>

#include "unseen/core/format.h"
#include "unseen/data/depth.h"
#include "unseen/ops/pool.h"
#include "unseen/ops/training.h"
#include "unseen/train/objectives/multimodal/contrast.h"

namespace unseen::multimodal {

Batch batch_of(int64_t row, const Frame& frame, const Network& network) {
  Batch batch = {{row}};
  Indices has;
  for (const Kind kind : {rgb, depth, keypoints, mask}) {
    has.push_back(frame[kind].defined() ? 1 : 0);
    if (!frame[kind].defined()) continue;
    const at::Tensor one = frame[kind].unsqueeze(0);
    batch.tensors[kind_names[kind]] =
        kind <= depth ? network.encoder(kind).backbone().info().recipe.normalise(one) : one;
  }
  batch.tensors["has"] = to_tensor(has).unsqueeze(0);
  if (frame[depth].defined())
    batch.tensors["has_depth"] =
        (metres_of(frame[depth].slice(0, 0, {}, cell_side).slice(1, 0, {}, cell_side)) > 0).unsqueeze(0);
  return batch;
}

/// One batch on its way through the encoders. Each modality's tensors have a row only for the frames that have it.
class Hcmoco::Step {
 public:
  Step(const Hcmoco& objective, Batch batch)
      : network_(objective.network_),
        banks_(objective.banks_),
        batch_(std::move(batch)),
        seed_(ops::TrainingScope::current()->seed) {
    const at::Tensor& has = batch_.tensors.at("has");
    for (const Kind kind : {rgb, depth, keypoints, mask})
      frames_[kind] = to_vector<int64_t>(has.select(1, kind).nonzero());
    for (const Kind image : images) {
      if (frames_[image].empty()) continue;
      maps_[image] = network_.encoder(image)(given(image));
      if (objective.targets_.samples) embeddings_[image] = network_.encoder(image).embedding(maps_[image]);
    }
    if (!frames_[keypoints].empty()) std::tie(embeddings_[keypoints], graph_) = network_.encode(given(keypoints));
  }

  /// One for each ordered pair of modalities.
  std::vector<Term> sample_terms() const {
    std::vector<Term> terms;
    for (const Kind stored : modalities) {
      if (frames_[stored].empty()) continue;
      const Bank& bank = banks_[stored];
      const at::Tensor draws = bank.draw(std::ssize(frames_[stored]), seed_);
      for (const Kind anchor : modalities) {
        const Indices both = frames_with(anchor, stored);
        if (anchor == stored || both.empty()) continue;
        terms.push_back(sample_term(at_frames(embeddings_[anchor], anchor, both), bank.entries().detach(),
                                    bank.slots(gathered(batch_.rows, both)), at_frames(draws, stored, both)));
      }
      bank.remember(gathered(batch_.rows, frames_[stored]), embeddings_[stored]);
    }
    return terms;
  }

  /// Reads each image's features at its joints and at the cells that are drawn, for the three terms below.
  void read_cells() {
    const int64_t side = network_.input_side() / cell_side;
    const int64_t frames = std::ssize(batch_.rows);
    cells_ = at::empty({frames, joint_count}, at::kLong).zero_();
    if (!frames_[keypoints].empty()) {
      const at::Tensor places = (given(keypoints) / cell_side).floor_().clamp_(0, side - 1).to(at::kLong);
      cells_.index_copy_(0, to_tensor(frames_[keypoints]), places.select(2, 1) * side + places.select(2, 0));
    }
    if (const Indices both = frames_with(rgb, depth); !both.empty()) {
      const at::Tensor has_depth = at_frames(batch_.tensors.at("has_depth"), depth, both).flatten(1);
      const at::Tensor usable = has_depth.any(1).nonzero().flatten();
      paired_ = gathered(both, to_vector<int64_t>(usable));
      const auto [drawn, draws] = draw_cells(has_depth.index_select(0, usable), seed_);
      cells_ = at::cat({cells_, drawn.new_zeros({frames, drawn.size(1)}).index_copy_(0, to_tensor(paired_), drawn)}, 1);
      draws_ = draws.to(network_.device());
    }
    for (const Kind image : images) {
      if (frames_[image].empty()) continue;
      features_[image] = network_.encoder(image)
                             .features_at(maps_[image], cells_.index_select(0, to_tensor(frames_[image])))
                             .split_with_sizes({joint_count, cells_.size(1) - joint_count}, 1);
    }
  }

  std::vector<Term> dense_terms() const {
    if (paired_.empty()) return {};
    const int64_t side = network_.input_side() / cell_side;
    const at::Tensor cells = cells_.index_select(0, to_tensor(paired_)).slice(1, joint_count);
    const at::Tensor places = at::stack({cells.div(side, "floor"), cells % side}, 2).to(network_.device(), at::kFloat);
    return {dense_term(at_frames(features_[rgb][1], rgb, paired_), at_frames(features_[depth][1], depth, paired_),
                       places, draws_)};
  }

  std::vector<Term> joint_terms() const {
    std::vector<Term> terms;
    for (const Kind image : images) {
      const Indices both = frames_with(image, keypoints);
      if (both.empty() || !is_visible(both).any().item<bool>()) continue;
      terms.push_back(joint_term(at_frames(features_[image][0], image, both), at_frames(graph_, keypoints, both),
                                 is_visible(both).to(network_.device())));
    }
    return terms;
  }

  std::vector<Term> cross_terms() const {
    std::vector<at::Tensor> features;
    at::Tensor joints = at::empty({0}, at::kLong);
    for (const Kind image : images) {
      const Indices both = frames_with(image, keypoints);
      if (both.empty()) continue;
      const at::Tensor seen = is_visible(both).flatten().nonzero().flatten();
      features.push_back(
          at_frames(features_[image][0], image, both).flatten(0, 1).index_select(0, seen.to(network_.device())));
      joints = at::cat({joints, seen % joint_count});
    }
    if (!joints.bincount().gt(1).any().item<bool>()) return {};
    return {cross_term(at::cat(features), joints.to(network_.device()))};
  }

  /// On the greater of the two dense maps, or on the one that there is.
  std::vector<Term> parsing_terms(const at::Tensor& weights) const {
    if (frames_[mask].empty()) return {};
    const at::Tensor truth = given(mask).squeeze(3).to(network_.device(), at::kLong);
    const at::Tensor counts = truth != ignored;
    if (!counts.any().item<bool>()) return {};
    at::Tensor fused;
    for (const Kind image : images) {
      const Indices both = frames_with(image, mask);
      if (both.empty()) continue;
      Maps maps = maps_[image];
      for (at::Tensor& map : maps) map = ops::as_map(at_frames(ops::as_grid(map), image, both));
      at::Tensor map = network_.encoder(image).features(maps);
      if (both != frames_[mask])
        map = map.new_full({truth.size(0), map.size(1), map.size(2), feature_width}, -2)
                  .index_copy(0, places_of(both, mask).to(map.device()), map);
      fused = fused.defined() ? at::maximum(fused, map) : map;
    }
    const at::Tensor logits = ops::as_grid(network_.parse(fused)).flatten(0, 2);
    return {{at::cross_entropy_loss(logits, truth.flatten(), weights.to(logits.device()), at::Reduction::Mean, ignored),
             (logits.argmax(1) == truth.flatten()).sum() / counts.sum()}};
  }

 private:
  const at::Tensor& given(Kind kind) const { return batch_.tensors.at(kind_names[kind]); }

  Indices frames_with(Kind first, Kind second) const {
    Indices both;
    std::ranges::set_intersection(frames_[first], frames_[second], std::back_inserter(both));
    return both;
  }

  at::Tensor places_of(const Indices& frames, Kind kind) const { return to_tensor(places_in(frames_[kind], frames)); }

  /// Of a tensor with a row for each frame that has that kind, the rows of those frames.
  at::Tensor at_frames(const at::Tensor& rows, Kind kind, const Indices& frames) const {
    return frames == frames_[kind] ? rows : rows.index_select(0, places_of(frames, kind).to(rows.device()));
  }

  at::Tensor is_visible(const Indices& frames) const {
    return at_frames(given(keypoints), keypoints, frames).select(2, 2);
  }

  const Network& network_;
  const std::vector<Bank>& banks_;
  Batch batch_;
  uint64_t seed_;
  std::array<Indices, kind_names.size()> frames_;
  std::array<Maps, images.size()> maps_;
  std::array<at::Tensor, modalities.size()> embeddings_;
  at::Tensor graph_;

  at::Tensor cells_;  ///< Of every frame: those of its joints, and then the drawn ones.
  std::array<std::vector<at::Tensor>, images.size()> features_;  ///< At those two.
  Indices paired_;                                               ///< The frames that cells were drawn for.
  at::Tensor draws_;
};

Hcmoco::Hcmoco(Network& network, const std::array<Indices, modalities.size()>& holders, const std::string& frozen_layer,
               uint64_t seed)
    : network_(network),
      tally_(at::empty({std::ssize(term_names), 3}, at::TensorOptions(at::kFloat).device(network.device())).zero_()),
      state_(network.make_trainable(frozen_layer)) {
  state_["tally"] = tally_;
  for (const Kind kind : modalities) {
    const std::string name = sformat("bank.{}", kind_names[kind]);
    state_[name] = banks_.emplace_back(holders[kind], Random(seed, name), network.device()).entries();
  }
}

std::pair<at::Tensor, at::Tensor> Hcmoco::draw_cells(const at::Tensor& has_depth, uint64_t seed) {
  constexpr int64_t count = 400;
  const at::Tensor cells = at::empty({has_depth.size(0), count}, at::kLong);
  const at::Tensor draws = at::empty(cells.sizes(), at::kFloat).zero_();
  QuickRandom random(seed, "cells");
  int64_t most = 0;
  for (int64_t image = 0; image < cells.size(0); ++image) {
    const Indices usable = to_vector<int64_t>(has_depth[image].nonzero());
    std::map<int64_t, float> drawn;
    for (int64_t i = 0; i < count; ++i) ++drawn[usable[random.below(std::ssize(usable))]];
    auto* cell = cells[image].fill_(drawn.begin()->first).data_ptr<int64_t>();
    auto* times = draws[image].data_ptr<float>();
    for (const auto& entry : drawn) std::tie(*cell++, *times++) = entry;
    most = std::max(most, std::ssize(drawn));
  }
  return {cells.narrow(1, 0, most), draws.narrow(1, 0, most)};
}

at::Tensor Hcmoco::loss(const NativeModel& /*model*/, const std::vector<Batch>& batches) {
  constexpr double parsing_weight = 10;
  Step step(*this, concatenated(batches));
  std::array<std::vector<Term>, term_names.size()> terms;
  if (targets_.samples) terms[0] = step.sample_terms();
  if (targets_.cells) {
    step.read_cells();
    terms[1] = step.dense_terms();
    terms[2] = step.joint_terms();
    terms[3] = step.cross_terms();
  }
  if (targets_.part_weights.defined()) terms[4] = step.parsing_terms(targets_.part_weights);

  at::Tensor total = 0 * state_.at("graph.global.bias").sum();  // A batch with nothing to compare still has a gradient.
  for (int64_t kind = 0; const std::vector<Term>& own : terms) {
    for (const Term& term : own) {
      total = total + term.loss * (&own == &terms.back() ? parsing_weight : 1);
      tally_[kind].add_(at::stack({term.loss.detach() * std::ssize(own), term.accuracy, term.accuracy.new_ones({})}) /
                        std::ssize(own));
    }
    ++kind;
  }
  return total;
}

Json Hcmoco::take_tally() const {
  Json means = Json::object();
  for (int64_t kind = 0; kind < std::ssize(term_names); ++kind) {
    const std::vector<double> sums = to_vector<double>(tally_[kind].cpu());
    if (sums[2] > 0) means[term_names[kind]] = {{"loss", sums[0] / sums[2]}, {"accuracy", sums[1] / sums[2]}};
  }
  tally_.zero_();
  return means;
}

}  // namespace unseen::multimodal
