#pragma once

#include "unseen/core/tensor.h"

/// HCMoCo's contrastive losses. Every feature that they are given has length 1.
namespace unseen::multimodal {

/// A loss that is a mean over some things to be matched, and the share of those whose best match was right.
struct Term {
  at::Tensor loss;
  at::Tensor accuracy;
};

/// Each of the `embeddings` against the entry of the `bank` at its own slot. `draws` [embeddings, entries] says how
/// often each entry was drawn as a negative.
Term sample_term(const at::Tensor& embeddings, const at::Tensor& bank, const at::Tensor& slots,
                 const at::Tensor& draws);

/// Two modalities at the same cells of each image, [images, cells, width], in both directions. `places` is [images,
/// cells, 2], and `draws` says how often each cell was drawn.
Term dense_term(const at::Tensor& first, const at::Tensor& second, const at::Tensor& places, const at::Tensor& draws);

/// The image's feature at each joint that `is_visible` against the graph's: [images, joints, width].
Term joint_term(const at::Tensor& image, const at::Tensor& graph, const at::Tensor& is_visible);

/// Features [count, width] against all others of the same joint. Some joint must be there twice.
Term cross_term(const at::Tensor& features, const at::Tensor& joints);

}  // namespace unseen::multimodal
