#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "unseen/core/options.h"
#include "unseen/core/random.h"
#include "unseen/data/recipe.h"

/// The corruptions of ImageNet-C and CIFAR-C (Hendrycks and Dietterich 2019, arXiv:1903.12261), and of ModelNet-C.
namespace unseen {

constexpr int64_t severities = 5;
/// The side of the benchmarks' images, for which the strengths are set.
constexpr int64_t imagenet_side = 224;
constexpr int64_t cifar_side = 32;

/// Whether an image is nearer to CIFAR's size than to ImageNet's, and so takes CIFAR-C's strengths.
inline bool is_tiny(Size size) { return std::pow(std::min(size.height, size.width), 2) < imagenet_side * cifar_side; }

/// How hard to corrupt one image, and its random numbers.
struct Dose {
  int64_t severity = 1;
  bool is_tiny = false;
  QuickRandom random;

  template <class T>
  using BySeverity = std::array<T, severities>;

  template <class T = double>
  T pick(const BySeverity<T>& imagenet, const BySeverity<T>& cifar) const {
    return (is_tiny ? cifar : imagenet)[severity - 1];
  }
};

struct Corruption {
  std::string name;
  std::string group;           ///< "extra" for the four that are no part of mCE.
  double published_error = 0;  ///< Over the five severities: AlexNet's on ImageNet-C, or DGCNN's on ModelNet-C.
  /// Contiguous [height, width, 3], 8-bit, in and out; or a point cloud.
  at::Tensor (*apply)(const at::Tensor& pixels, Dose& dose) = nullptr;
  bool is_for_clouds = false;

  bool is_benchmark() const { return group != "extra"; }
};

constexpr double alexnet_clean_error = 43.5 / 100;
constexpr double dgcnn_clean_error = 0.074;

const std::vector<Corruption>& corruptions();
/// Null if there is none of that name, however it is spelled.
const Corruption* find_corruption(const std::string& name);

/// One corruption at one severity.
struct Condition {
  const Corruption* corruption = nullptr;
  int64_t severity = 0;

  /// "fog/3"
  std::string name() const { return corruption->name + "/" + std::to_string(severity); }
  /// The same bytes for the same seed and `image_name`, whatever else is run.
  at::Tensor apply(const at::Tensor& pixels, uint64_t seed, const std::string& image_name) const;
  bool operator==(const Condition&) const = default;
};

struct CorruptionOptions {
  Strings names;
  Strings severities;
  bool no_jpeg = false;

  void describe(Fields& fields);
  /// In the benchmark's order. Without names, those of the benchmark. Throws for one that is for the other kind of
  /// data.
  std::vector<Condition> conditions(bool of_clouds = false) const;
  /// Corrupts a sample that is framed, or tiny, as the benchmark's were.
  at::Tensor corrupted(const at::Tensor& sample, const Condition& condition, uint64_t seed,
                       const std::string& name) const;
  /// Whether a corrupted image of that size is then saved as a JPEG, as ImageNet-C's were and CIFAR-C's were not.
  bool takes_jpeg(Size size) const { return !no_jpeg && !is_tiny(size); }
};

/// ImageNet-C's resize and crop for an image that is larger than they need. Any other stays as it is.
at::Tensor benchmark_view(const at::Tensor& pixels);

/// The pixels of that image once it has been saved as a JPEG.
at::Tensor through_jpeg(const at::Tensor& pixels, int quality = 85);

}  // namespace unseen
