#include "unseen/ops/channel_norm.h"

#include <ATen/ops/batch_norm.h>
#include <ATen/ops/group_norm.h>
#include <ATen/ops/stack.h>

#include <numeric>
#include <valarray>

#include "unseen/ops/backward.h"
#include "unseen/ops/kernels/buffer_of.h"
#include "unseen/ops/kernels/channels.h"
#include "unseen/ops/path.h"
#include "unseen/ops/pool.h"
#include "unseen/ops/precision.h"
#include "unseen/ops/slices.h"
#include "unseen/ops/training.h"

namespace unseen::ops {
namespace {

constexpr double momentum = 0.1;

/// A number for each channel of each set. On so few, a tensor's operator would cost more than its arithmetic.
using Terms = std::valarray<float>;

/// Both norms cut a grid into sets of rows, and standardise each group of channels within each set. For a batch norm
/// the whole batch is one set and each channel a group; for a group norm each image is a set.
struct Sets {
  at::Tensor x;  ///< [batch, height, width, channels], contiguous.
  at::Tensor y;
  int64_t count;
  int64_t groups;
  bool rectifies;
  BatchPlace place;  ///< Of a set that goes on in other ranks.

  int64_t width() const { return x.size(3); }
  int64_t rows() const { return x.numel() / width(); }
  int64_t rows_each() const { return rows() / count; }

  /// Calls `work(job, set, offset)` on the parts of a run of rows that lie in one set each.
  template <class Work>
  void for_parts(int64_t start, int64_t length, Work work) const {
    for_blocks(start, length, rows_each(), [&](int64_t set, int64_t first, int64_t part) {
      const int64_t offset = first * width();
      work(kernels::ChannelJob{buffer_of(x, offset), part, width(), buffer_of(y, offset), rectifies}, set, offset);
    });
  }

  /// From [sets, channels], or from [channels] that all sets share.
  Terms terms_of(const at::Tensor& tensor) const {
    const at::Tensor plain = tensor.to(at::kFloat).contiguous();
    Terms terms(count * width());
    for (size_t first = 0; first < terms.size(); first += plain.numel())
      std::ranges::copy(elements<float>(plain), &terms[first]);
    return terms;
  }

  at::Tensor tensor_of(const Terms& terms) const {
    return generated({count, width()}, [next = &terms[0]]() mutable { return *next++; });
  }

  /// `work(job, terms, offset)` everywhere, with the set's own of each of the `terms`, one after the other.
  template <class Work>
  void apply(std::initializer_list<Terms> terms, Work work) const {
    std::vector<float> all;
    for (int64_t set = 0; set < count; ++set) {
      for (const Terms& term : terms) std::copy_n(&term[set * width()], width(), std::back_inserter(all));
    }
    for_slices(rows(), [&](int64_t start, int64_t length) {
      for_parts(start, length, [&](const auto& job, int64_t set, int64_t offset) {
        work(job, &all[set * all.size() / count], offset);
      });
    });
  }

  /// The two means, [2, sets, channels], of what `work(job, centre, offset, sums)` adds up.
  template <class Work>
  at::Tensor means(const Terms& centres, Work work) const {
    const at::Tensor sums = sum_slices(rows(), count * 2 * width(), [&](int64_t start, int64_t length, float* to) {
      for_parts(start, length, [&](const auto& job, int64_t set, int64_t offset) {
        work(job, &centres[set * width()], offset, to + set * 2 * width());
      });
    });
    return sums.div_(rows_each()).view({count, 2, width()}).transpose(0, 1);
  }

  /// Gives each channel the mean of its group.
  Terms pooled(Terms terms) const {
    const int64_t size = width() / groups;
    for (float* group = std::begin(terms); group != std::end(terms); group += size)
      std::fill_n(group, size, static_cast<float>(std::reduce(group, group + size, 0.0) / size));
    return terms;
  }
};

/// `saved` holds the weight, the mean and the scale.
Tensors gradients_of(const Sets& sets, std::span<const at::Tensor> saved, const at::Tensor& given, bool has_residual) {
  const Terms weight = sets.terms_of(saved[0]);
  const Terms mean = sets.terms_of(saved[1]);
  const Terms scale = sets.terms_of(saved[2]);
  const at::Tensor pulls = sets.means(mean, [&](const auto& job, const float* centre, int64_t offset, float* sums) {
    kernels::sum_pulls(job, buffer_of(given, offset), centre, sums);
  });
  const at::Tensor overall = sets.place.mean(pulls);
  const Terms stretch = sets.pooled(weight * sets.terms_of(overall[1])) * scale * scale;
  const Terms shift = mean * stretch - sets.pooled(weight * sets.terms_of(overall[0]));
  const at::Tensor dx = sets.x.new_empty(given.sizes());
  const at::Tensor passed = has_residual && sets.rectifies ? given.new_empty(given.sizes()) : at::Tensor();
  sets.apply({weight * scale, -scale * stretch, scale * shift}, [&](const auto& job, const float* terms,
                                                                    int64_t offset) {
    kernels::channel_gradient(job, buffer_of(given, offset), terms, buffer_of(dx, offset), buffer_of(passed, offset));
  });
  return {dx, (pulls[1] * saved[2]).sum(0).mul_(sets.rows_each()), pulls[0].sum(0).mul_(sets.rows_each()),
          passed.defined() ? passed : given};
}

struct Normalised {
  at::Tensor map;
  at::Tensor mean;  ///< [sets, channels]
  at::Tensor variance;
};

/// From the mean and variance of the images that are here, those of the whole batch.
void spread_over_ranks(Normalised& moments, const BatchPlace& place) {
  if (place.ranks.size() == 1) return;
  const at::Tensor mean = moments.mean.to(at::kDouble);
  const Tensors all = place.mean(at::stack({mean, moments.variance + mean.square()})).unbind();
  moments.mean = all[0].to(at::kFloat);
  moments.variance = (all[1] - all[0].square()).clamp_min(0).to(at::kFloat);
}

/// A batch norm over several ranks, in plain operators.
Normalised normalise_plainly(const at::Tensor& map, const BatchNorm& norm, const BatchPlace& place) {
  const at::Tensor x = as_grid(map).to(at::kFloat);
  const at::Tensor rows = x.flatten(0, 2);
  Normalised result = {.mean = rows.mean(0, /*keepdim=*/true),
                       .variance = rows.var(0, /*unbiased=*/false, /*keepdim=*/true)};
  spread_over_ranks(result, place);
  const at::Tensor gain = norm.weight * (result.variance + norm.epsilon).rsqrt();
  result.map = as_map((x - result.mean) * gain + norm.bias).to(map.scalar_type());
  return result;
}

Normalised normalise(const at::Tensor& map, const GroupNorm& norm, int64_t count, double epsilon, Activation activation,
                     const at::Tensor& residual_map = {}, const BatchPlace& place = {}) {
  const at::Tensor x = as_grid(map).contiguous();
  const at::Tensor residual = residual_map.defined() ? as_grid(residual_map).contiguous() : at::Tensor();
  const Sets sets = {x,           at::empty(x.sizes(), operand_type()), count,
                     norm.groups, activation == Activation::relu,       place};
  TORCH_CHECK(sets.width() % norm.groups == 0, "the groups do not divide the channels");
  Normalised result;
  at::Tensor scale;
  {
    const c10::NoGradGuard unrecorded;
    // Moments about a value from the set itself keep their digits, however far the set is from 0.
    const Terms centres = sets.terms_of(x.view({count, -1, sets.width()}).select(1, sets.rows_each() * 2 / 5));
    const at::Tensor moments = sets.means(centres, [](const auto& job, const float* centre, int64_t, float* sums) {
      kernels::sum_moments(job, centre, sums);
    });
    const Terms first = sets.terms_of(moments[0]);
    Terms spread = sets.terms_of(moments[1]) - first * first;
    for (float& value : spread) value = std::max(value, 0.0F);
    const Terms mean = sets.pooled(centres + first);
    const Terms gap = centres + first - mean;
    result.mean = sets.tensor_of(mean);
    result.variance = sets.tensor_of(sets.pooled(spread + gap * gap));
    spread_over_ranks(result, place);
    const Terms scales = 1.0F / std::sqrt(sets.terms_of(result.variance) + static_cast<float>(epsilon));
    scale = sets.tensor_of(scales);
    const Terms gain = sets.terms_of(norm.weight) * scales;
    sets.apply({gain, sets.terms_of(norm.bias) - sets.terms_of(result.mean) * gain},
               [&](const auto& job, const float* terms, int64_t offset) {
                 kernels::scale_channels(job, terms, buffer_of(residual, offset));
               });
  }
  at::Tensor y = sets.y;
  if (!takes_fast_path(x)) {
    const auto backward = [count, place, groups = sets.groups, rectifies = sets.rectifies, adds = residual.defined()](
                              const at::Tensor& gradient, const Tensors& saved) {
      return gradients_of({saved[0], saved[1], count, groups, rectifies, place}, std::span(saved).subspan(2),
                          gradient.contiguous(), adds);
    };
    y = with_backward(y, {x, norm.weight, norm.bias, residual}, {x, y, norm.weight, result.mean, scale}, backward);
  }
  result.map = activate(as_map(y), sets.rectifies ? Activation::none : activation);
  return result;
}

}  // namespace

at::Tensor GroupNorm::operator()(const at::Tensor& x, Activation activation) const {
  if (has_kernels(x)) return normalise(x, *this, x.size(0), /*epsilon=*/1e-5, activation).map;
  return activate(at::group_norm(x.to(at::kFloat), groups, weight, bias), activation).to(operand_type());
}

at::Tensor BatchNorm::operator()(const at::Tensor& x, Activation activation, const at::Tensor& residual) const {
  const BatchPlace place = learns() ? TrainingScope::current()->place : BatchPlace();
  const auto finished = [&](const at::Tensor& y) {
    return activate(residual.defined() ? y + residual : y, activation);
  };
  if (!learns() || (!has_kernels(x) && place.ranks.size() == 1))
    return finished(
        at::batch_norm(x, weight, bias, mean, variance, learns(), momentum, epsilon, /*cudnn_enabled=*/true));
  const Normalised result = has_kernels(x)
                                ? normalise(x, {weight, bias, x.size(1)}, 1, epsilon, activation, residual, place)
                                : normalise_plainly(x, *this, place);
  remember(result.mean[0], result.variance[0], x.numel() / x.size(1));
  return has_kernels(x) ? result.map : finished(result.map);
}

bool BatchNorm::learns() const { return TrainingScope::current() != nullptr && weight.requires_grad(); }

void BatchNorm::remember(const at::Tensor& batch_mean, const at::Tensor& batch_variance, int64_t count) const {
  const double values = std::round(static_cast<double>(count) / TrainingScope::current()->place.share);
  mean.lerp_(batch_mean.detach(), momentum);
  variance.lerp_(batch_variance.detach() * (values / std::max(values - 1, 1.0)), momentum);
}

Affine BatchNorm::folded_into(const Affine& layer) const {
  const at::Tensor gain = weight * (variance + epsilon).rsqrt();
  Indices shape(layer.weight.dim(), 1);
  shape.front() = -1;
  return {layer.weight * gain.view(shape), (layer.bias.defined() ? layer.bias - mean : -mean) * gain + bias};
}

}  // namespace unseen::ops
