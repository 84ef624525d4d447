#include "unseen/train/objectives/multimodal/bank.h"

#include "unseen/models/multimodal/network.h"
#include "unseen/train/parameters.h"

namespace unseen::multimodal {

Bank::Bank(Indices rows, Random random, c10::Device device)
    : rows_(std::move(rows)), entries_(ops::unit_rows(normal({std::ssize(rows_), feature_width}, random)).to(device)) {}

at::Tensor Bank::slots(const Indices& rows) const { return to_tensor(places_in(rows_, rows)).to(entries_.device()); }

at::Tensor Bank::draw(int64_t frames, uint64_t seed) const {
  constexpr int64_t negatives = 16384;
  const int64_t size = std::ssize(rows_);
  const at::Tensor draws = at::empty({frames, size}, at::kFloat).zero_();
  QuickRandom random(seed, "negatives");
  for (int64_t frame = 0; frame < frames; ++frame) {
    float* counts = draws.data_ptr<float>() + frame * size;
    for (int64_t i = 0; i < negatives; ++i) ++counts[random.below(size)];
  }
  return draws.to(entries_.device());
}

void Bank::remember(const Indices& rows, const at::Tensor& embeddings) const {
  const at::Tensor own = slots(rows);
  const at::Tensor is_same = (own == own.unsqueeze(1)).to(at::kFloat);
  const at::Tensor means = is_same.mm(embeddings.detach()) / is_same.sum(1, /*keepdim=*/true);
  // Into a copy, since autograd has yet to read the entries as they were.
  entries_.set_data(entries_.index_copy(0, own, ops::unit_rows(entries_.index_select(0, own) + means)));
}

}  // namespace unseen::multimodal
