#include "unseen/features/grad_cam.h"

#include <ATen/ops/stack.h>
#include <ATen/ops/upsample_bilinear2d.h>
#include <c10/util/ScopeExit.h>

#include <cmath>

#include "unseen/models/watched.h"
#include "unseen/ops/path.h"
#include "unseen/ops/pool.h"

namespace unseen {

at::Tensor grad_cam(const NativeModel& model, const at::Tensor& input, const std::string& output,
                    const std::function<at::Tensor(const at::Tensor&)>& score) {
  const c10::AutoGradMode recorded(true);
  const ops::PlainScope plain;
  at::Tensor tokens;
  at::Tensor map;
  at::Tensor value;
  int64_t special_tokens = 0;
  Taps taps;
  for (const LayerInfo& layer : model.info().layers) {
    if (layer.layout == Layout::tokens) special_tokens = layer.special_tokens;
    if (layer.layout != Layout::map) continue;
    taps.want(layer.name, [&](const at::Tensor& x) {
      if (!map.defined() || x.size(2) * x.size(3) > 1) map = x;
    });
  }
  taps.want(output, [&](const at::Tensor& x) { value = score(x.cpu()); });
  attention_input = &tokens;
  const auto unwatch = c10::make_scope_exit([] { attention_input = nullptr; });
  model.forward(input.detach().requires_grad_(), taps);

  const at::Tensor source = tokens.defined() ? tokens : map;
  source.retain_grad();
  value.backward({}, /*retain_graph=*/false, /*create_graph=*/false, at::TensorList(source));
  const auto as_grid = [&](const at::Tensor& x) {
    if (!tokens.defined()) return ops::as_grid(x)[0];
    const int64_t patches = x.size(1) - special_tokens;
    const int64_t down =
        std::lround(std::sqrt(static_cast<double>(patches * input.size(2)) / static_cast<double>(input.size(3))));
    return x[0].slice(0, x.size(1) - patches / down * down).unflatten(0, {down, -1});
  };
  at::Tensor heat = (as_grid(source.detach()) * as_grid(source.grad()).mean(Indices{0, 1})).sum(-1).relu().cpu();
  heat = heat - heat.min();
  return heat / (heat.max() + 1e-7);
}

at::Tensor with_heat(const at::Tensor& picture, const at::Tensor& map) {
  const at::Tensor heat =
      at::upsample_bilinear2d(map.unsqueeze(0).unsqueeze(0), {picture.size(0), picture.size(1)}, false)[0][0];
  // From dark blue through red to yellow, over the picture in grey.
  const at::Tensor colour =
      at::stack({(2 * heat).clamp(0, 1), (2 * heat - 1).clamp(0, 1), (0.45 - heat).clamp(0, 1)}, 2);
  return (0.45 * picture.to(at::kFloat).mean(2, /*keepdim=*/true) + 0.55 * 255 * colour).to(at::kByte);
}

}  // namespace unseen
