// MOOD (Lin et al. 2021): the simpler an image is, the earlier the exit that judges it, and the network stops there.

#include <ATen/ops/stack.h>

#include "unseen/detectors/trained/lesson.h"
#include "unseen/formats/image.h"

namespace unseen::ood {
namespace {
namespace mood_parts {

std::vector<PooledLayer> exits_of(const Lens& lens) {
  std::vector<PooledLayer> exits;
  for (const LayerInfo& layer : quarters(lens)) exits.emplace_back(layer, "auto");
  exits.back() = {lens.model->info().layer(embedding_name, ""), "auto"};
  return exits;
}

/// [batch, classes] at each exit.
std::vector<at::Tensor> logits_at(const State& state, const Lens& lens, const at::Tensor& pixels,
                                  const std::vector<PooledLayer>& exits) {
  std::vector<at::Tensor> logits = vectors_of(lens, pixels, exits);
  for (size_t i = 0; i < exits.size(); ++i) logits[i] = linear(state, "exit." + exits[i].source(), logits[i]);
  return logits;
}

State start(const Course& course, Random& /*random*/) {
  State state;
  for (const PooledLayer& exit : exits_of(course.lens)) {
    const std::string& layer = exit.source();
    add_linear(state, "exit." + layer,
               layer == embedding_name ? course.head : fitted_head(course.features.at(layer), course.sample.labels));
  }
  return state;
}

at::Tensor loss(const State& own, const Step& step) {
  std::vector<at::Tensor> losses = logits_at(own, step.course.lens, step.pixels(), exits_of(step.course.lens));
  for (at::Tensor& item : losses) item = step.cross_entropy(item);
  return at::stack(losses).mean();
}

/// The bytes of the image as a PNG of 32 x 32.
double complexity(const Lens& lens, const at::Tensor& input) {
  const at::Tensor picture = lens.model->info().recipe.picture_of(input);
  return static_cast<double>(encode_png(resize(picture, {32, 32}, Filter::bilinear), /*smallest=*/true).size());
}

/// The largest complexity, and each exit's mean energy, on images that were not trained on.
State fit(const Fitting& fitting) {
  const Lens& lens = fitting.lens;
  const State placed = placed_for(lens, fitting.learned);
  const at::Tensor found =
      described(fitting.validation.set, lens, fitting.runtime, "Levelling the exits", [&](const at::Tensor& pixels) {
        std::vector<double> sizes;
        for (const at::Tensor& input : pixels.unbind()) sizes.push_back(complexity(lens, input));
        std::vector<at::Tensor> columns = {to_tensor(sizes)};
        for (const at::Tensor& z : logits_at(placed, lens, pixels, exits_of(lens)))
          columns.push_back(z.to(at::kCPU, at::kDouble).logsumexp(1));
        return at::stack(columns, 1);
      });
  return {{"most_bytes", found.select(1, 0).max().view({1})}, {"levels", found.slice(1, 1).mean(0)}};
}

at::Tensor judge(const State& state, const Lens& lens, const Rows& rows, const Settings& /*settings*/) {
  const std::vector<PooledLayer> exits = exits_of(lens);
  const auto count = static_cast<double>(exits.size());
  std::vector<at::Tensor> logits;
  std::vector<double> costs;
  Indices taken;
  for (const at::Tensor& input : rows.pixels.unbind()) {
    const double share = complexity(lens, input) / state.at("most_bytes").item<double>();
    const PooledLayer& exit = exits[taken.emplace_back(std::min(std::ceil(share * count), count) - 1)];
    logits.push_back(logits_at(state, lens, input.unsqueeze(0), {exit}).front()[0]);
    costs.push_back(static_cast<double>(exit.info().cost) / static_cast<double>(lens.model->info().cost));
  }
  rows.extras["computed"] = to_tensor(costs);
  return state.at("levels").take(to_tensor(taken).to(device_of(lens))) - answered(rows, at::stack(logits)).logsumexp(1);
}

}  // namespace mood_parts
}  // namespace

Detector mood() {
  using namespace mood_parts;
  static const Training training = {start, loss};
  return {.name = "mood",
          .summary = "the energy at an early exit, chosen by how simple the image is",
          .paper = "arXiv:2104.14726",
          .needs = {.labels = true, .validation = true, .images = true, .pictures = true},
          .fit = fit,
          .scorer = judged_by<judge>,
          .training = &training};
}

}  // namespace unseen::ood
