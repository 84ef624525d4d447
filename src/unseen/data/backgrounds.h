#pragma once

#include "unseen/core/runtime.h"
#include "unseen/data/derived.h"

namespace unseen {

/// The images of `data` with their backgrounds changed, as in ImageNet-9 (Xiao et al. 2021, arXiv:2006.09994), by name:
/// black in "only_fg", and that of another image in the others, of the same class in "mixed_same" and of a random one
/// in "mixed_rand". `masks` is a folder with an image for each of `data`, which is bright on the foreground.
std::vector<std::pair<std::string, SharedData>> background_sets(const SharedData& data, const fs::path& masks,
                                                                bool upright, const Runtime& runtime);

}  // namespace unseen
