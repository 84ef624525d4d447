#pragma once

#include <functional>

#include "unseen/models/native_model.h"

namespace unseen {

/// Which places of one image raise a score: Grad-CAM (Selvaraju et al. 2017, arXiv:1610.02391), as [down, across] from
/// 0 to 1. It reads a transformer's tokens after the last block's first norm, and another network's last map. `input`
/// is [1, 3, height, width], and `score` gives one number from the network's output of that name.
at::Tensor grad_cam(const NativeModel& model, const at::Tensor& input, const std::string& output,
                    const std::function<at::Tensor(const at::Tensor&)>& score);

/// The picture, [height, width, 3], coloured by such a map.
at::Tensor with_heat(const at::Tensor& picture, const at::Tensor& map);

}  // namespace unseen
