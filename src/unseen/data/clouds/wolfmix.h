#pragma once

#include "unseen/core/text.h"
#include "unseen/data/clouds/cloud.h"

/// The augmentations of point clouds. WOLFMix (Ren et al. 2022) is PointWOLF, then a scale and a shift, then RSMix.
namespace unseen {

inline const Strings cloud_augmentations = {"scale", "pointwolf", "rsmix", "wolfmix"};

/// PointWOLF (Kim et al. 2021, arXiv:2110.05379): a smooth blend of four local rotations, scales and shifts.
at::Tensor point_wolf(const at::Tensor& cloud, QuickRandom& random);

/// What `names` do to each cloud by itself.
at::Tensor augment_cloud(const at::Tensor& cloud, const Strings& names, QuickRandom random);

inline bool mixes_clouds(const Strings& names) { return contains(names, "rsmix") || contains(names, "wolfmix"); }

struct MixedClouds {
  at::Tensor clouds;          ///< [batch, points, 3]
  Indices partners;           ///< For each, the one that a part of it came from,
  std::vector<float> shares;  ///< and the share of its points that did.
};

/// RSMix (Lee et al. 2021, arXiv:2102.01929), on half of all batches: a ball of each cloud gives way to one of another.
MixedClouds rs_mix(const at::Tensor& clouds, QuickRandom random);

}  // namespace unseen
