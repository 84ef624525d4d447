#pragma once

#include "unseen/core/runtime.h"
#include "unseen/core/tensor.h"

namespace unseen {

/// Each step compares every two rows.
constexpr int64_t most_tsne_rows = 20'000;

/// The rows laid out in a plane, [rows, 2], by t-SNE (van der Maaten and Hinton 2008). It starts from the principal
/// components, and takes the schedule of Kobak and Berens (2019). The perplexity is at most a third of the rows.
at::Tensor tsne(const at::Tensor& x, double perplexity, const Runtime& runtime);

}  // namespace unseen
