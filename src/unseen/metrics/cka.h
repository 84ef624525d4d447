#pragma once

#include <vector>

#include "unseen/core/runtime.h"
#include "unseen/core/tensor.h"

namespace unseen {

/// Linear CKA (Kornblith et al. 2019, arXiv:1905.00414) between every two of `layers`, which share their rows, as a
/// square matrix. It uses the unbiased HSIC, so that wide layers do not look alike by chance. Over 1,024 rows, that is
/// summed over random blocks of rows (Nguyen et al. 2021, arXiv:2010.15327). NaN for a constant layer, or below 4 rows.
at::Tensor linear_cka(const std::vector<at::Tensor>& layers, const Runtime& runtime);

}  // namespace unseen
