#pragma once

#include "unseen/core/tensor.h"

/// A depth map travels as a picture, [height, width, 3], so that it is cropped, mirrored and resized (to the nearest
/// pixel) as one. The first two channels are the high and the low byte of its millimetres. A pixel has no depth if
/// those are 0, or if the third channel is not, as where a picture is filled in with white.
namespace unseen {

/// [..., height, width] in fp32, with 0 where there is no depth.
at::Tensor metres_of(const at::Tensor& depth);

/// What an encoder gets for a batch of maps: metres from the mean of each, and 0 where there is no depth, in three
/// equal channels.
at::Tensor depth_inputs(const at::Tensor& depth);

/// One such input for people to look at: the nearer, the lighter.
at::Tensor depth_picture(const at::Tensor& input);

}  // namespace unseen
