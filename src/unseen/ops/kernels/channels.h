#pragma once

#include "unseen/ops/kernels/buffer.h"

/// The passes of batch norm and group norm over a channels-last map, [rows, width]. Every plain pointer is to one or
/// more runs of `width` numbers.
namespace unseen::ops::kernels {

struct ChannelJob {
  Buffer x;
  int64_t rows = 0;
  int64_t width = 0;
  Buffer y;                ///< The output.
  bool rectifies = false;  ///< Whether a ReLU comes last.
};

/// Adds the sums of x - centre, and then of its square, to `sums`.
void sum_moments(const ChannelJob& job, const float* centre, float* sums);

/// y = x * terms[0] + terms[1] + residual. The residual is of y's type, and may be null.
void scale_channels(const ChannelJob& job, const float* terms, Buffer residual);

/// Adds the sums of g, and then of g * (x - mean), to `sums`. g is the part of y's `gradient` that passes the ReLU.
void sum_pulls(const ChannelJob& job, Buffer gradient, const float* mean, float* sums);

/// x_gradient = g * terms[0] + x * terms[1] + terms[2]. Also writes g to `passed`, unless that is null.
void channel_gradient(const ChannelJob& job, Buffer gradient, const float* terms, Buffer x_gradient, Buffer passed);

}  // namespace unseen::ops::kernels
