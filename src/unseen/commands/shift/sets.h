#pragma once

#include "unseen/commands/context.h"
#include "unseen/data/corruptions/corruption.h"
#include "unseen/data/derived.h"

namespace unseen::shift {

/// Whether a set's images are changed copies of clean ones.
enum class Origin : uint8_t {
  unknown,
  likely_copies,  ///< Of some images, though perhaps not of these.
  copies,
  others
};

/// How an image comes to be 224 x 224, if it is not.
enum class View : uint8_t { as_it_is, benchmark, squashed };

/// Images to compare with the clean ones.
struct ShiftedSet {
  std::string name;
  std::string kind = "other";  ///< Or "corruption", "background", "texture" or "style".
  /// Not before its turn, since ImageNet-C is 95 sets of 50,000.
  std::function<SharedData()> open;
  Origin origin = Origin::unknown;
  bool is_generated = false;  ///< From the clean images that are tested on, under their names.
  bool is_framed = false;     ///< Its images of 224 x 224 have been resized and cropped already.
  bool is_imagenet_v2 = false;
  bool is_labelled = true;
  Indices imagenet_mask;  ///< If not empty, only these of ImageNet's outputs compete.
  Condition condition;    ///< For one of a suite of corruptions.
};

/// DATA, opened with none of its images left out by `--classes` or `--per-class`.
SharedData open_whole(const Inputs& inputs, const Context& context);

/// The sets that one `--shifted NAME=DATA` stands for: one, or a suite of corruptions.
std::vector<ShiftedSet> given_sets(const std::string& typed, DataOptions options, const Context& context);

/// If DATA is the folder of the backgrounds challenge, its variants as `--shifted` takes them.
Strings imagenet9_variants(const fs::path& folder);

/// `clean` must be `held` with the tiny images as they are.
ShiftedSet corrupted_set(const SharedData& clean, Condition condition, const CorruptionOptions& options, uint64_t seed);

/// The data, with its images of 224 x 224 going to that model uncropped. Each is first given that view.
SharedData uncropped(const SharedData& data, const Recipe& recipe, View view = View::as_it_is);

}  // namespace unseen::shift
