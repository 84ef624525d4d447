#include "unseen/data/depth.h"

namespace unseen {

at::Tensor metres_of(const at::Tensor& depth) {
  const at::Tensor millimetres = depth.select(-1, 1).to(at::kFloat).add_(depth.select(-1, 0), 256);
  return millimetres.masked_fill_(depth.select(-1, 2) != 0, 0).div_(1000);
}

at::Tensor depth_inputs(const at::Tensor& depth) {
  const at::Tensor metres = metres_of(depth);
  const at::Tensor is_valid = metres.sign();
  const auto total = [](const at::Tensor& maps) { return maps.sum({1, 2}, /*keepdim=*/true); };
  const at::Tensor centred = (metres - total(metres) / total(is_valid).clamp_min(1)) * is_valid;
  return centred.unsqueeze(3).expand({-1, -1, -1, 3}).contiguous().permute({0, 3, 1, 2});
}

at::Tensor depth_picture(const at::Tensor& input) {
  const at::Tensor metres = input.cpu().permute({1, 2, 0});
  return ((160 - 95 * metres / metres.abs().max().clamp_min(1e-3)) * (metres != 0)).to(at::kByte).contiguous();
}

}  // namespace unseen
