#pragma once

#include <mutex>

#include "unseen/detectors/examples.h"
#include "unseen/ops/norm.h"

namespace unseen::ood {

using ops::unit_rows;

/// The mean row of each class, over the rows that `pick` gives for each block with their classes.
struct ClassMeans {
  using Pick = std::function<std::pair<at::Tensor, at::Tensor>(const Rows&)>;
  ClassMeans(const Reader& reader, int64_t classes, const Pick& pick);

  at::Tensor counts;  ///< [classes]
  at::Tensor means;   ///< [classes, width] in fp64; zero for a class without rows.
};

/// The first and second moments of the training features, in fp64, and what several detectors derive from them.
class Moments {
 public:
  /// Without labels there is one class.
  Moments(const Reader& train, bool of_unit_rows, const Runtime& runtime);

  at::Tensor mean;
  at::Tensor shares;   ///< Of each class that has rows.
  at::Tensor offsets;  ///< Those classes' means, less `mean`.
  at::Tensor within;   ///< The covariance around the class means.

  /// Of `within`. Any thread may ask.
  const at::Tensor& whitening() const;
  /// The eigenvectors of the second moment around `origin`, as rows, the largest first. Every caller must give the same
  /// origin.
  const at::Tensor& axes(const at::Tensor& origin) const;

 private:
  at::Tensor covariance() const { return within + (offsets.t() * shares).mm(offsets); }

  mutable std::once_flag whitened_;
  mutable std::once_flag decomposed_;
  mutable at::Tensor whitening_;
  mutable at::Tensor axes_;
};

/// The mean of the features, in fp32.
at::Tensor mean_row(const Reader& reader);

/// Of all the values together, interpolated as NumPy does.
std::vector<double> percentiles(const at::Tensor& values, const std::vector<double>& wanted);

}  // namespace unseen::ood
