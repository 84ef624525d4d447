#pragma once

#include "unseen/data/frames/frame.h"

namespace unseen::multimodal {

/// One modality's memory: a slowly moving embedding of each training frame that has it.
class Bank {
 public:
  /// `rows`, in order, are those frames. Their entries start as random directions.
  Bank(Indices rows, Random random, c10::Device device);

  /// [entries, width]
  const at::Tensor& entries() const { return entries_; }
  /// Of rows that it holds.
  at::Tensor slots(const Indices& rows) const;
  /// Negatives for each of that many frames, with replacement: how often each entry was drawn.
  at::Tensor draw(int64_t frames, uint64_t seed) const;
  /// Moves each entry half way to its embedding; or to the mean of them, for a row that is there several times.
  void remember(const Indices& rows, const at::Tensor& embeddings) const;

 private:
  Indices rows_;
  at::Tensor entries_;
};

}  // namespace unseen::multimodal
