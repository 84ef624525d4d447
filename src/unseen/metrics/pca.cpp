#include "unseen/metrics/pca.h"

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/linalg_eigh.h>
#include <ATen/ops/linalg_qr.h>

#include "unseen/core/random.h"
#include "unseen/ops/distances.h"

namespace unseen {

PrincipalAxes principal_axes(const at::Tensor& x, int64_t count, int rounds) {
  count = std::min({count, x.size(0), x.size(1)});
  at::Tensor scores = at::empty({x.size(0), count}, at::kFloat);
  Random random(0, "principal axes");
  for (float& value : elements<float>(scores)) value = static_cast<float>(random.uniform() - 0.5);
  at::Tensor basis;  // [width, count]
  for (int round = 0; round < rounds; ++round) {
    basis = std::get<0>(at::linalg_qr(x.t().mm(scores)));
    scores = x.mm(basis);
  }
  const auto [variances, rotation] = at::linalg_eigh((scores.t().mm(scores) / x.size(0)).to(at::kDouble));
  return {basis.mm(rotation.to(at::kFloat)).t().flip(0).contiguous(), variances.flip(0).clamp_min(0).to(at::kFloat)};
}

Projection project_2d(const at::Tensor& x) {
  const at::Tensor centred = ops::Centred(x).rows;
  const at::Tensor axes = principal_axes(centred, /*count=*/12, /*rounds=*/8).axes.slice(0, 0, 2);
  const at::Tensor points = at::constant_pad_nd(centred.mm(axes.t()), {0, 2 - axes.size(0)});
  const std::vector<double> shares =
      to_vector<double>(points.square().sum(0) / centred.square().sum().clamp_min(1e-30));
  return {points, {shares[0], shares[1]}};
}

}  // namespace unseen
