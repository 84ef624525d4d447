#pragma once

#include "unseen/detectors/network.h"
#include "unseen/features/pooling.h"

/// What trained detectors read of the network: in fp32, on its device, and so that autograd can follow.
namespace unseen::ood {

inline c10::Device device_of(const Lens& lens) { return lens.model->info().device; }

std::vector<at::Tensor> vectors_of(const Lens& lens, const at::Tensor& pixels, const std::vector<PooledLayer>& layers);
at::Tensor embed(const Lens& lens, const at::Tensor& pixels);

/// The ends of the four quarters of the network's depth, which are the stages of most; fewer if it has fewer layers.
std::vector<LayerInfo> quarters(const Lens& lens);
/// The size of that layer as a map.
Size grid_of(const Lens& lens, const LayerInfo& layer);

}  // namespace unseen::ood
