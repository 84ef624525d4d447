#pragma once

#include "unseen/detectors/examples.h"

/// For the detectors that run the network themselves, which they do in fp32.
namespace unseen::ood {

/// A layer's output as the pass pools it: [batch, width] in fp32, on the CPU.
at::Tensor pooled(const Lens& lens, const std::string& layer, const at::Tensor& output);

/// Those of some pixels, after any other `taps` have been served.
at::Tensor features_of(const Lens& lens, const at::Tensor& pixels, const std::string& layer, Taps taps = {});

/// Those layers as maps of their own, in fp32 on that device. Tokens are taken to tile the input.
std::vector<at::Tensor> maps_of(const Lens& lens, const at::Tensor& pixels, const std::vector<LayerInfo>& layers,
                                c10::Device device, Taps taps = {});

/// -1 or 1, so that a gradient of zero still takes a step.
at::Tensor sign_of(const at::Tensor& gradient);

/// The pixels after a step along the gradient's sign, whose size is on the scale from 0 to 1 that they had before they
/// were normalised.
at::Tensor stepped(const Lens& lens, const at::Tensor& pixels, const at::Tensor& gradient, double size);

/// The layers that are maps or sequences, of those that the lens has.
std::vector<LayerInfo> spatial_layers(const Lens& lens);

}  // namespace unseen::ood
