#include "unseen/ops/product.h"

#include <ATen/ops/constant_pad_nd.h>
#include <c10/core/GradMode.h>

#include "unseen/ops/kernels/buffer_of.h"
#include "unseen/ops/kernels/staging.h"
#include "unseen/ops/pool.h"
#include "unseen/ops/slices.h"

namespace unseen::ops {
namespace {

using kernels::rounded_up;
using kernels::word_bytes;

at::ScalarType type_of(Operand operand) {
  return std::array{at::kFloat, at::kBFloat16, at::kByte}[static_cast<size_t>(operand)];
}

}  // namespace

void multiply_rows(const float* x, int64_t rows, const kernels::Panels& panels, float* y) {
  const kernels::Run row = {0, panels.words * word_bytes};
  kernels::multiply({reinterpret_cast<const uint8_t*>(x), 1, 1, row.end, 0, 0, {&row, 1}, nullptr}, 0, rows, panels,
                    {{y}});
}

Product::Product(const Affine& affine, Operand operand, ConvGeometry geometry, at::IntArrayRef input)
    : operand_(operand), geometry_(geometry), shape_(affine.weight.sizes().vec()) {
  const c10::NoGradGuard unrecorded;
  if (geometry.groups > 1 || (operand == Operand::bf16 && onednn::takes_bf16())) {
    constexpr int64_t typical_rows = 256;  // Fixed, so that the layout does not depend on which batch comes first.
    const at::Tensor weight = affine.weight.detach().to(type_of(operand));
    panels_ =
        shape_.size() == 2 ? onednn::pack_linear(weight, typical_rows) : onednn::pack_conv(weight, geometry, input);
    terms_ = affine.bias.defined() && shape_.size() == 4 ? affine.bias.to(type_of(operand)) : affine.bias;
    return;
  }
  TORCH_CHECK(kernels::can_multiply(operand));
  // The pixels across a filter are neighbours in memory, unless it is dilated, and so make one run.
  at::Tensor runs = affine.weight.unsqueeze(1);
  if (shape_.size() == 4) {
    const int64_t count = geometry.dilation > 1 ? shape_[2] * shape_[3] : shape_[2];
    runs = affine.weight.permute({0, 2, 3, 1}).reshape({shape_[0], count, -1});
  }
  const int64_t spare = rounded_up(runs.size(2), numbers_per_word(operand)) - runs.size(2);
  pack((spare > 0 ? at::constant_pad_nd(runs, {0, spare}) : runs).flatten(1));
  if (affine.bias.defined()) terms_[0].narrow(0, 0, shape_[0]).copy_(affine.bias);
}

void Product::pack(const at::Tensor& columns) {
  const int64_t count = columns.size(0);
  const int64_t words = columns.size(1) / numbers_per_word(operand_);
  const int64_t padded = rounded_up(count, kernels::panel_step());
  panels_ = at::empty({padded, words}, at::kFloat);
  terms_ = at::empty({3, padded}, at::kFloat).zero_();
  const kernels::Panels to = panels();
  const bool is_ready = operand_ == Operand::fp32 && columns.scalar_type() == at::kFloat;
  const at::Tensor from = is_ready ? columns : columns.contiguous();
  const int64_t width = 2 * kernels::panel_step();
  for_slices((count + width - 1) / width, [&](int64_t first_panel, int64_t panels) {
    std::vector<float> staged(is_ready ? 0 : width * words);
    std::vector<kernels::Quantiser> quantisers(width);
    for (int64_t first = first_panel * width; first < (first_panel + panels) * width; first += width) {
      const int64_t length = std::min(width, count - first);
      if (is_ready) {
        kernels::pack(from.data_ptr<float>() + first * from.stride(0), from.stride(0), from.stride(1), first, length,
                      to);
        continue;
      }
      kernels::stage({.from = buffer_of(from),
                      .channels = from.size(1),
                      .operand = operand_,
                      .is_signed = true,
                      .turns = shape_.size() == 2 && from.size(1) == shape_[1]},
                     first, length, reinterpret_cast<uint8_t*>(staged.data()), quantisers.data());
      kernels::pack(staged.data(), words, 1, first, length, to);
      for (int64_t i = 0; i < length && operand_ == Operand::int8; ++i) {
        const auto* levels = reinterpret_cast<const int8_t*>(&staged[i * words]);
        int32_t sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int64_t k = 0; k < words * word_bytes; ++k) sum += levels[k];
        to.terms[padded + first + i] = quantisers[i].step;
        to.terms[2 * padded + first + i] = static_cast<float>(sum);
      }
    }
  });
}

kernels::Panels Product::panels() const {
  return {operand_, shape_[0], panels_.size(1), panels_.data_ptr<float>(), terms_.data_ptr<float>()};
}

at::Tensor Product::operator()(const at::Tensor& x, const Ending& ending) const {
  if (panels_.is_mkldnn()) return by_onednn(x.to(type_of(operand_)), ending);
  TORCH_CHECK(x.size(-1) == shape_[1], "a layer for ", shape_[1], " channels was given ", x.size(-1));
  const bool is_pointwise =
      shape_.size() == 2 || (shape_[2] * shape_[3] == 1 && geometry_.stride == 1 && geometry_.padding == 0);
  if (!is_pointwise) return multiply(x.contiguous(), ending);
  Indices shape = x.sizes().vec();
  shape.back() = shape_[0];
  return multiply(x.contiguous().view({-1, 1, 1, shape_[1]}), ending).view(shape);
}

at::Tensor Product::by_onednn(const at::Tensor& x, const Ending& ending) const {
  const at::Tensor& residual = ending.residual;
  if (shape_.size() == 4) {
    const at::Tensor added = residual.defined() ? as_map(ending.overwrites ? residual : residual.clone()) : residual;
    return as_grid(onednn::conv(as_map(x), panels_, terms_, geometry_, ending.activation, added));
  }
  if (!residual.defined()) return onednn::linear(x, panels_, terms_, ending.activation).to(ending.type);
  const c10::NoGradGuard unrecorded;
  return activate(onednn::linear(x, panels_, terms_, Activation::none).to(ending.type).add_(residual),
                  ending.activation);
}

at::Tensor Product::multiply(const at::Tensor& grid, const Ending& ending) const {
  const auto& [stride, padding, groups, dilation] = geometry_;
  const int64_t images = grid.size(0);
  const kernels::Staging staging = {buffer_of(grid),
                                    grid.size(1),
                                    grid.size(2),
                                    grid.size(3),
                                    padding,
                                    operand_,
                                    /*is_signed=*/false,
                                    /*turns=*/shape_.size() == 2};
  const int64_t pixel = staging.pixel_bytes();
  const int64_t line = staging.line_bytes();
  at::Tensor staged = grid;
  std::vector<kernels::Quantiser> quantisers(operand_ == Operand::int8 ? images : 0);
  if (grid.scalar_type() != type_of(operand_) || padding > 0 || pixel % word_bytes != 0) {
    staged = at::empty({images, staging.image_bytes()}, at::kByte);
    for_slices(images, [&](int64_t first, int64_t count) {
      kernels::stage(staging, first, count, staged.data_ptr<uint8_t>() + first * staged.size(1),
                     quantisers.empty() ? nullptr : &quantisers[first]);
    });
  }

  const int64_t down = shape_.size() == 2 ? 1 : shape_[2];
  const int64_t across = shape_.size() == 2 ? 1 : shape_[3];
  const int64_t run_pixels = dilation > 1 ? 1 : across;
  std::vector<kernels::Run> runs;
  for (int64_t tap = 0; tap < down * across; tap += run_pixels) {
    const int64_t first = (tap / across * line + tap % across * pixel) * dilation;
    runs.push_back({first, first + rounded_up(run_pixels * pixel, word_bytes)});
  }
  const kernels::Patchwork left = {static_cast<const uint8_t*>(staged.data_ptr()),
                                   geometry_.output_size(grid.size(1), down),
                                   geometry_.output_size(grid.size(2), across),
                                   staging.image_bytes(),
                                   stride * line,
                                   stride * pixel,
                                   runs,
                                   quantisers.empty() ? nullptr : quantisers.data()};
  const std::array shape = {images, left.height, left.width, shape_[0]};
  const int64_t rows = images * left.height * left.width;
  const at::Tensor& residual = ending.residual;
  TORCH_CHECK(!residual.defined() || (residual.numel() == rows * shape_[0] && residual.scalar_type() == ending.type));
  at::Tensor y = ending.overwrites && residual.defined() ? residual : at::empty(shape, ending.type);
  const kernels::Finish finish = {buffer_of(y), buffer_of(residual).data, ending.activation};
  for_slices(rows, [&](int64_t first, int64_t count) { kernels::multiply(left, first, count, panels(), finish); });
  return y;
}

}  // namespace unseen::ops
