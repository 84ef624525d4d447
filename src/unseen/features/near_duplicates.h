#pragma once

#include "unseen/core/runtime.h"
#include "unseen/data/derived.h"

/// Finding images that are nearly the same, with the measures of Recht et al. (2019).
namespace unseen {

/// The images of one data set that could be read, in a form that is quick to search.
struct Fingerprints {
  /// An image that cannot be read is set aside; or, if `strict`, its Error is thrown.
  Fingerprints(const SharedData& images, bool strict, const Runtime& runtime);

  SharedData data;
  Strings digests;        ///< Of the decoded pixels.
  at::Tensor thumbnails;  ///< [images, values]
  at::Tensor embeddings;  ///< [images, width], of unit length; undefined unless the caller sets it.
};

/// An 8-bit image as a short vector that is blind to its size, brightness and contrast. The dot product of two is their
/// correlation.
at::Tensor outline_of(const at::Tensor& image);

/// The names of the `images` that are all but surely copies of `originals`, in order: those that are far nearer to one
/// of them than to any other, which holds however alike the images of a data set are.
Strings sure_copies(const Fingerprints& images, const Fingerprints& originals, const Runtime& runtime);

struct NearPair {
  int64_t row = 0;
  int64_t other_row = 0;
  bool is_within = true;  ///< The other is of the same data set.
  bool is_identical = false;
  double rms = 0;                    ///< Of the difference in levels, with both squashed to 256 x 256,
  double dssim = 0;                  ///< and (1 - SSIM) / 2 there.
  std::optional<double> similarity;  ///< The cosine between their embeddings.
  Strings reasons;                   ///< Which measures put them close enough to review.
};

struct NearOptions {
  int64_t neighbours = 3;
  double similarity = 0.9;
  bool only_copies = false;  ///< In the sense of `sure_copies`.
};

/// The pairs of an image and one of its nearest among `others`, which may be the same set, that need a review.
std::vector<NearPair> near_pairs(const Fingerprints& images, const Fingerprints& others, const NearOptions& options,
                                 const Runtime& runtime);

}  // namespace unseen
