#pragma once

#include "unseen/core/random.h"
#include "unseen/detectors/detector.h"
#include "unseen/ops/activation.h"
#include "unseen/train/parameters.h"

/// The small networks that detectors add. Each layer is some tensors of a State, under a name.
namespace unseen::ood {

/// A copy that is to be trained.
at::Tensor learned(const at::Tensor& start);

void add_linear(State& state, const std::string& name, const ops::Affine& start);
void add_linear(State& state, const std::string& name, int64_t inputs, int64_t outputs, Random& random);
at::Tensor linear(const State& state, const std::string& name, const at::Tensor& x);

/// A batch norm, of [batch, width].
void add_norm(State& state, const std::string& name, int64_t width);
at::Tensor normed(const State& state, const std::string& name, const at::Tensor& x);

/// A convolution that keeps the size. One of 3 x 3 is followed by a batch norm and a ReLU.
void add_conv(State& state, const std::string& name, int64_t inputs, int64_t outputs, int64_t side, Random& random);
at::Tensor conv(const State& state, const std::string& name, const at::Tensor& map, int64_t stride = 1);

/// Bilinear, or by means over cells if it shrinks.
at::Tensor resized(const at::Tensor& map, Size size);

/// From maps of those `widths`, shallowest first, to `outputs` channels at the size of the input. It climbs from the
/// deepest and adds each map on the way. Each position of the first, whose `grid` is given, then paints its own cell.
void add_decoder(State& state, const std::string& name, const Indices& widths, Size grid, Size input, int64_t outputs,
                 Random& random);
at::Tensor decode(const State& state, const std::string& name, std::span<const at::Tensor> maps, Size input);

}  // namespace unseen::ood
