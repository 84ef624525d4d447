#pragma once

#include <optional>

#include "unseen/core/text.h"
#include "unseen/formats/safetensors.h"

namespace unseen::clip {

/// What turns CLIP's embedding of an image into logits. docs/formats.md describes its file.
struct Prompts {
  /// "zero-shot", "coop" or "cocoop"; or "probe" or "linear", a linear head on the projection or on the embedding.
  std::string method = "zero-shot";
  Strings templates;             ///< For zero-shot.
  std::string position = "end";  ///< Of the class's name, in the context.
  /// "ctx", which is [length, width] or [classes, length, width], and CoCoOp's "meta_net.*"; or "weight" and "bias".
  NamedTensors tensors;
  Strings classes;  ///< That it was learned on.
  Strings shots;    ///< A digest of each image that it was learned on.
  std::string backbone;
  at::Tensor witness;  ///< Of that model; see Reader.
  fs::path file;       ///< That it was read from, if it was.

  bool is_linear() const { return method == "probe" || method == "linear"; }
  bool is_class_specific() const { return tensors.contains("ctx") && tensors.at("ctx").dim() == 3; }
  /// Whether it serves no classes but its own.
  bool is_fixed() const { return is_linear() || is_class_specific(); }
  /// "'a photo of a {}.'", "16 learned tokens (coop)"
  std::string describe() const;
  std::string bytes() const;
};

constexpr const char* prompts_file = "prompts.safetensors";
/// The same, beside the towers of a CLIP that was fine-tuned.
constexpr const char* head_file = "head.safetensors";

/// From the value of --templates.
Prompts zero_shot(const std::string& typed);

/// Those in that file, in that folder, or in its folder `prompts`; or nothing, if it is something else.
std::optional<Prompts> find_prompts(const fs::path& path);

}  // namespace unseen::clip
