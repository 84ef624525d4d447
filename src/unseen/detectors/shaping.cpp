// Detectors that reshape the features or the weights, apply the head again, and take the energy.

#include <ATen/ops/searchsorted.h>

#include "unseen/detectors/detector.h"
#include "unseen/detectors/network.h"

namespace unseen::ood {
namespace {

at::Tensor energy_of(const at::Tensor& logits) { return -logits.logsumexp(1); }

/// For each parameter, the activation at each of its values, over all the validation features together.
State fit_clips(const Fitting& fitting) {
  const at::Tensor h = fitting.validation.rows(first_indices(fitting.validation.size())).h;
  State state;
  for (const std::string& name : keys_of(fitting.settings.front())) {
    const std::vector<double> wanted = values_of(fitting.settings, name);
    state[name] = table_of(wanted, percentiles(h, wanted));
  }
  return state;
}

Scorer clipped(const State& state, const Lens& lens) {
  return [state, &lens](const Rows& rows, const Settings& settings) {
    return each(settings, [&](const Setting& setting) {
      const auto clip = [&](const char* name) { return look_up(state.at(name), setting.at(name)); };
      return energy_of(lens.head(setting.contains("low") ? rows.h.clamp(clip("low"), clip("high"))
                                                         : rows.h.clamp_max(clip("percentile"))));
    });
  };
}

/// How many of `width` features lie above a percentile, at least one. Halves round to even.
at::Tensor kept_count(int64_t width, const at::Tensor& percentile) {
  return (width - (width * percentile / 100).round()).clamp_min(1).to(at::kLong);
}
int64_t kept_count(int64_t width, const Setting& setting) {
  return kept_count(width, to_tensor(std::vector{setting.at("percentile")})).item<int64_t>();
}

/// The sum of all features over that of the largest. Signed features can make it anything.
at::Tensor ratio_of(const at::Tensor& all, const at::Tensor& largest) {
  return (all / largest).nan_to_num_(0).clamp_(-50, 50);
}

/// The head's output for `h` times a factor for each row, which is applied in fp64.
at::Tensor scaled_logits(const at::Tensor& logits, const at::Tensor& factors, const Head& head) {
  return (logits - head.bias()) * factors + head.bias();
}

enum class Shaping : uint8_t { prune, level, prune_and_scale, scale };

template <Shaping Kind>
Scorer shaped(const State& /*state*/, const Lens& lens) {
  return [&lens](const Rows& rows, const Settings& settings) {
    const int64_t width = rows.h.size(1);
    const int64_t most = kept_count(width, *std::ranges::min_element(settings));
    const auto ranked = rows.h.topk(most, 1);
    const at::Tensor sum = rows.h.sum(1, /*keepdim=*/true, at::kDouble);
    return each(settings, [&](const Setting& setting) {
      const int64_t kept = kept_count(width, setting);
      const at::Tensor top = std::get<0>(ranked).narrow(1, 0, kept);
      const at::Tensor factors = ratio_of(sum, top.sum(1, /*keepdim=*/true, at::kDouble)).exp();
      if (Kind == Shaping::scale) return energy_of(scaled_logits(rows.z, factors, lens.head));
      const at::Tensor values = Kind == Shaping::level ? (sum / kept).to(at::kFloat).expand_as(top) : top;
      const at::Tensor logits =
          lens.head(rows.h.new_zeros(rows.h.sizes()).scatter_(1, std::get<1>(ranked).narrow(1, 0, kept), values));
      return energy_of(Kind == Shaping::prune_and_scale ? scaled_logits(logits, factors, lens.head) : logits);
    });
  };
}

State fit_dice(const Fitting& fitting) {
  const at::Tensor mean = mean_row(fitting.train);
  const std::vector<double> wanted = values_of(fitting.settings, "percentile");
  return {{"mean", mean}, {"percentile", table_of(wanted, percentiles(mean * fitting.lens.head.weight(), wanted))}};
}

Scorer sparsified(const State& state, const Lens& lens) {
  std::map<double, Head> heads;
  const at::Tensor contributions = (state.at("mean") * lens.head.weight()).to(at::kDouble);
  for (const double percentile : to_vector<double>(state.at("percentile")[0])) {
    const at::Tensor kept = contributions > look_up(state.at("percentile"), percentile);
    heads[percentile] = Head(ops::Affine{lens.head.weight() * kept, lens.head.bias()});
  }
  return [heads](const Rows& rows, const Settings& settings) {
    return each(settings,
                [&](const Setting& setting) { return energy_of(heads.at(setting.at("percentile"))(rows.h)); });
  };
}

/// AdaSCALE's measure of how unstable the largest features are, when the pixels that matter least are changed.
at::Tensor instability(const Rows& rows, const Lens& lens) {
  const at::Tensor slope = lens.model->gradient(rows.pixels, lens.embedding, [&](const at::Tensor& x) {
    return lens.head(pooled(lens, lens.embedding, x)).gather(1, rows.z.argmax(1, /*keepdim=*/true)).sum();
  });
  const at::Tensor flat = slope.flatten(1);
  const at::Tensor least = std::get<1>(flat.abs().topk(flat.size(1) / 20, 1, /*largest=*/false));
  const at::Tensor change = flat.new_zeros(flat.sizes()).scatter_(1, least, 0.5 * sign_of(flat).gather(1, least));
  const at::Tensor moved = features_of(lens, rows.pixels + change.view(slope.sizes()), lens.embedding);
  const int64_t width = rows.h.size(1);
  const at::Tensor top = std::get<1>(rows.h.topk(std::max<int64_t>(width / 20, 1), 1));
  const at::Tensor drift = (rows.h - moved).abs().gather(1, top.narrow(1, 0, std::max<int64_t>(width / 100, 1)));
  return moved.relu().gather(1, top).sum(1) + 10 * drift.sum(1);
}

State fit_adascale(const Fitting& fitting) {
  const at::Tensor values = fitting.validation.map(fitting.runtime, "Fitting adascale",
                                                   [&](const Rows& rows) { return instability(rows, fitting.lens); });
  return {{"instabilities", std::get<0>(values.sort())}};
}

template <bool ScalesLogits>
Scorer adaptive(const State& state, const Lens& lens) {
  return [usual = state.at("instabilities"), &lens](const Rows& rows, const Settings& settings) {
    const at::Tensor rank = at::searchsorted(usual, instability(rows, lens), /*out_int32=*/false, /*right=*/true);
    const at::Tensor stability = 1 - rank.to(at::kDouble).unsqueeze(1) / usual.size(0);
    const at::Tensor sums = std::get<0>(rows.h.relu().sort(1, /*descending=*/true)).cumsum(1, at::kDouble);
    return each(settings, [&](const Setting& setting) {
      const at::Tensor kept =
          kept_count(sums.size(1), setting.at("low") + stability * (setting.at("high") - setting.at("low")));
      const at::Tensor ratio = ratio_of(sums.narrow(1, -1, 1), sums.gather(1, kept - 1));
      return energy_of(ScalesLogits ? rows.z * ratio.square() : scaled_logits(rows.z, ratio.exp(), lens.head));
    });
  };
}

Parameter percentile(std::string name, double usual, std::vector<double> grid) {
  return {std::move(name), usual, std::move(grid), 0, 100};
}

std::vector<Parameter> react_grid(const Sizes& /*sizes*/) { return {percentile("percentile", 90, {85, 90, 95, 99})}; }
std::vector<Parameter> vra_grid(const Sizes& /*sizes*/) {
  return {percentile("high", 90, {85, 90, 95, 99}), percentile("low", 10, {1, 5, 10, 15})};
}
template <int Usual>
std::vector<Parameter> pruning_grid(const Sizes& /*sizes*/) {
  return {percentile("percentile", Usual, {65, 70, 75, 80, 85, 90, 95})};
}
std::vector<Parameter> dice_grid(const Sizes& /*sizes*/) { return {percentile("percentile", 90, {})}; }
std::vector<Parameter> adascale_grid(const Sizes& /*sizes*/) {
  const std::vector<double> grid = {60, 65, 70, 75, 80, 85, 90, 95, 99};
  return {percentile("low", 75, grid), percentile("high", 85, grid)};
}

}  // namespace

std::vector<Detector> shaping_detectors() {
  constexpr Needs clips = {.weights = true, .validation = true};
  constexpr Needs prunes = {.weights = true, .positive = true};
  constexpr Needs perturbs = {.weights = true, .validation = true, .positive = true, .images = true};
  return {{"react", "energy with large features clipped", "arXiv:2111.12797", clips, react_grid, fit_clips, clipped},
          {"vra", "energy with features clipped at both ends", "arXiv:2302.11716", clips, vra_grid, fit_clips, clipped},
          {"ash", "ASH-B: energy of the largest features, made equal", "arXiv:2209.09858", prunes, pruning_grid<90>,
           nullptr, shaped<Shaping::level>},
          {"ash-p", "energy of the largest features", "arXiv:2209.09858", prunes, pruning_grid<90>, nullptr,
           shaped<Shaping::prune>, /*is_variant=*/true},
          {"ash-s", "energy of the largest features, scaled up", "arXiv:2209.09858", prunes, pruning_grid<90>, nullptr,
           shaped<Shaping::prune_and_scale>, /*is_variant=*/true},
          {"scale", "energy of all features, scaled as in ash-s", "arXiv:2310.00227", prunes, pruning_grid<85>, nullptr,
           shaped<Shaping::scale>},
          {"dice",
           "energy with only the weights that contribute most",
           "arXiv:2111.09805",
           {.weights = true},
           dice_grid,
           fit_dice,
           sparsified},
          {"adascale", "AdaSCALE-A: scale, at a percentile that suits each image", "arXiv:2503.08023", perturbs,
           adascale_grid, fit_adascale, adaptive<false>},
          {"adascale-l", "the same, scaling the logits", "arXiv:2503.08023", perturbs, adascale_grid, fit_adascale,
           adaptive<true>, /*is_variant=*/true}};
}

}  // namespace unseen::ood
