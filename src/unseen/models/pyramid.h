#pragma once

#include "unseen/models/native_model.h"

namespace unseen {

/// What HRNet offers besides its layers: the output of each of its last branches, at that branch's resolution.
constexpr int64_t branch_count = 4;
inline std::string branch_name(int64_t index) { return "branch." + std::to_string(index); }

/// The deepest map that a network has at each resolution from a quarter of its square input down, finest first. Each is
/// [batch, channels, height, width].
std::vector<at::Tensor> pyramid(const NativeModel& model, const at::Tensor& pixels);

}  // namespace unseen
