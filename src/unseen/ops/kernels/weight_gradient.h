#pragma once

#include "unseen/ops/kernels/buffer.h"

namespace unseen::ops::kernels {

/// In bf16, counts of channels are multiples of this.
constexpr int64_t channel_step = 16;
/// Rows of sums are padded to a multiple of this.
constexpr int64_t column_step = 64;

/// What a convolution reads for each position of its output: side x side pixels of a channels-last map. For a fully
/// connected layer the map is one column of pixels.
struct Patches {
  Buffer map;
  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t out_height;
  int64_t out_width;
  int64_t side;
  int64_t stride;
  int64_t padding;
  int64_t dilation;

  int64_t size() const { return side * side * channels; }
  int64_t padded_size() const { return rounded_up(size(), column_step); }
};

struct WeightGradient {
  Patches input;
  Buffer gradient;  ///< [positions, all_outputs] of the map's type, from the first of the outputs that are asked for.
  int64_t all_outputs;
  int64_t outputs;
  int64_t first_position;
  int64_t positions;
};

/// Whether this CPU can run `weight_gradient` in bf16.
bool has_weight_gradient();

/// Writes gradient' patches to `sums`, which is [outputs, padded_size()].
void weight_gradient(const WeightGradient& job, float* sums);

}  // namespace unseen::ops::kernels
