// DRAEM (Zavrtanik et al. 2021): one network restores images that were stained with textures, and another compares the
// two to find the stains. Here both are decoders on the user's model, where the paper trains two whole networks.

#include <ATen/ops/arange.h>
#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/log_sigmoid.h>
#include <ATen/ops/stack.h>

#include "unseen/detectors/trained/lesson.h"
#include "unseen/detectors/trained/perlin.h"

namespace unseen::ood {
namespace {
namespace draem_parts {

std::vector<LayerInfo> stages_of(const Lens& lens) {
  std::vector<LayerInfo> stages = quarters(lens);
  if (stages.size() > 3) stages.pop_back();
  return stages;
}

State start(const Course& course, Random& random) {
  const std::vector<LayerInfo> stages = stages_of(course.lens);
  const Size grid = grid_of(course.lens, stages.front());
  const Size input = course.lens.model->info().recipe.input;
  Indices widths;
  for (const LayerInfo& stage : stages) widths.push_back(stage.width);
  State state;
  add_decoder(state, "restorer", widths, grid, input, 3, random);
  for (int64_t& width : widths) width *= 2;
  add_decoder(state, "finder", widths, grid, input, 1, random);
  return state;
}

/// From the network's inputs to colours from 0 to 1, or `back`.
at::Tensor colours(const Lens& lens, const at::Tensor& pixels, bool back = false) {
  const Recipe& recipe = lens.model->info().recipe;
  const auto per_channel = [&](const std::array<double, 3>& values) {
    return (to_tensor(std::vector(values.begin(), values.end())) / (255 * recipe.rescale))
        .to(pixels.options())
        .view({3, 1, 1});
  };
  return back ? (pixels - per_channel(recipe.mean)) / per_channel(recipe.deviation)
              : pixels * per_channel(recipe.deviation) + per_channel(recipe.mean);
}

/// Noise of two scales around a random colour, which is grey half of the time.
at::Tensor generated_texture(Size size, Random& random) {
  const int64_t channels = random.below(2) == 0 ? 1 : 3;
  at::Tensor texture = 0.5 + 0.3 * normal({channels, 1, 1}, random);
  for (const int64_t octave : {4, 6}) {
    const at::Tensor strength = 0.2 * normal({channels, 1, 1}, random);
    texture = texture + strength * perlin_noise(size, octave, random);
  }
  return texture.clamp(0, 1);
}

NamedTensors draw(const Step& step) {
  const Lens& lens = step.course.lens;
  const Size size = lens.model->info().recipe.input;
  const at::Tensor stained = step.pixels().clone();
  const at::Tensor masks = stained.new_zeros({step.size(), 1, size.height, size.width});
  for (int64_t image = 0; image < step.size(); ++image) {
    Random random = step.lot(image);
    if (random.below(2) == 0) continue;
    masks[image].copy_(perlin_noise(size, 5, random) > 0.5);
    const at::Tensor texture =
        step.batches.size() > 1 ? step.pixels(1)[image] : colours(lens, generated_texture(size, random), /*back=*/true);
    stained[image].lerp_(texture, masks[image] * (1 - 0.8 * random.uniform()));
  }
  return {{"stained", stained}, {"masks", masks}};
}

/// The restored inputs, and the logit of a defect at each pixel.
std::pair<at::Tensor, at::Tensor> inspect(const State& state, const Lens& lens, const at::Tensor& pixels) {
  const Size input = lens.model->info().recipe.input;
  std::vector<at::Tensor> maps = maps_of(lens, pixels, stages_of(lens), device_of(lens));
  const at::Tensor restored = decode(state, "restorer", maps, input).contiguous(at::MemoryFormat::ChannelsLast);
  for (size_t i = 0; const at::Tensor& map : maps_of(lens, restored, stages_of(lens), device_of(lens))) {
    maps[i] = at::cat({maps[i], map}, 1);
    ++i;
  }
  return {restored, decode(state, "finder", maps, input)};
}

/// The mean, under a Gaussian window of 11 pixels that sees zeros past the edge.
at::Tensor structural_similarity(const at::Tensor& a, const at::Tensor& b) {
  const auto window = [&](int64_t length) {
    const at::Tensor places = at::arange(length, a.options());
    const auto bell = [](const at::Tensor& offsets) {
      return (offsets.square() / (-2 * 1.5 * 1.5)).exp() * (offsets.abs() <= 5);
    };
    return bell(places - places.unsqueeze(1)) / bell(at::arange(-5, 6, a.options())).sum();
  };
  const at::Tensor all = at::stack({a, b, a.square() + b.square(), a * b}).matmul(window(a.size(3)));
  const std::vector<at::Tensor> means = all.mT().matmul(window(a.size(2))).unbind();
  const at::Tensor squares = means[0].square() + means[1].square();
  const at::Tensor product = means[0] * means[1];
  return ((2 * product + 1e-4) * (2 * (means[3] - product) + 9e-4) / ((squares + 1e-4) * (means[2] - squares + 9e-4)))
      .mean();
}

at::Tensor loss(const State& own, const Step& step) {
  const Lens& lens = step.course.lens;
  const auto [restored, odds] = inspect(own, lens, step.drawn.at("stained"));
  const at::Tensor clean = colours(lens, step.pixels().to(odds.device()));
  const at::Tensor guess = colours(lens, restored);
  const at::Tensor log_p = at::log_sigmoid(odds * (2 * step.drawn.at("masks") - 1));
  return (guess - clean).square().mean() + 1 - structural_similarity(guess, clean) -
         (log_p.expm1().square() * log_p).mean();
}

/// The paper's window is 21 pixels of 256. Maps are kept at a quarter of the size.
at::Tensor judge(const State& state, const Lens& lens, const Rows& rows, const Settings& /*settings*/) {
  const at::Tensor chances = inspect(state, lens, rows.pixels).second.sigmoid();
  rows.extras["maps"] = at::avg_pool2d(chances, 4, 4, 0, /*ceil_mode=*/true).squeeze(1);
  const int64_t reach = std::llround(10.0 / 256 * static_cast<double>(chances.size(2)));
  const at::Tensor lines = at::avg_pool2d(chances, {1, 2 * reach + 1}, 1, {0, reach});
  return at::avg_pool2d(lines, {2 * reach + 1, 1}, 1, {reach, 0}).amax({1, 2, 3});
}

}  // namespace draem_parts
}  // namespace

Detector draem() {
  using namespace draem_parts;
  static const Training training = {
      .start = start, .loss = loss, .draw = draw, .second = Training::Second::others, .is_separable = false};
  return {.name = "draem",
          .summary = "the likeliest defect, after learning to find synthetic stains",
          .paper = "arXiv:2108.07610",
          .needs = {.images = true, .defects = true, .pictures = true},
          .scorer = judged_by<judge>,
          .training = &training};
}

}  // namespace unseen::ood
