#pragma once

#include "unseen/core/tensor.h"
#include "unseen/core/text.h"

/// Which of ImageNet-1k's outputs the benchmarks that are built on it use.
namespace unseen {

struct Category {
  std::string name;
  Indices outputs;
};

/// The 200 classes of ImageNet-R (Hendrycks et al. 2021, arXiv:2006.16241) and of ImageNet-A (arXiv:1907.07174).
const Indices& imagenet_r_outputs();
const Indices& imagenet_a_outputs();

/// The nine classes of the backgrounds challenge (Xiao et al. 2021, arXiv:2006.09994), in its order.
const std::vector<Category>& imagenet9_categories();
/// Which of them a folder of that challenge holds, such as "02_wheeled vehicle"; or nothing.
std::optional<int64_t> imagenet9_class(const std::string& folder);

/// The 16 classes of the cue-conflict stimuli (Geirhos et al. 2019, arXiv:1811.12231).
const std::vector<Category>& shape_categories();
/// The shape and the texture among those that a file is named for, such as "cat1-bicycle2.png"; or nothing.
std::optional<std::array<int64_t, 2>> shape_and_texture(const std::string& path);

}  // namespace unseen
