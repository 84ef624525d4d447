#pragma once

#include <optional>

#include "unseen/metrics/labels.h"

/// How far a shift moves features, and what it costs across domains.
namespace unseen {

// Both are root mean squares, in units of the distance between two clean rows; and nothing if those are all the same.

/// From each clean row to the same row of `shifted`.
std::optional<double> paired_drift(const at::Tensor& clean, const at::Tensor& shifted);

/// From the mean of each class to its mean in `shifted`, less what sampling alone would give. Both have those
/// labels, with two or more rows in each class.
std::optional<double> class_drift(const at::Tensor& clean, const at::Tensor& shifted, const Labels& labels);

/// For each row of a square matrix of accuracies, source by target: its own domain's, minus the mean of the others.
std::vector<double> domain_gaps(const at::Tensor& accuracies);

}  // namespace unseen
