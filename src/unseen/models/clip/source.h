#pragma once

#include "unseen/models/clip/text_head.h"

namespace unseen::clip {

/// The files of a CLIP checkpoint, from which either tower can be loaded.
class Source {
 public:
  Source(std::shared_ptr<Repository> repository, Config config, std::vector<fs::path> files, std::string state_key,
         std::optional<Prompts> given);

  Weights weights(Tower tower) const;
  /// Each has weights of its own.
  std::shared_ptr<Reader> reader() const;
  /// Those of its files, other than the weights, that a copy of it needs.
  std::map<std::string, std::string> small_files() const;

  const Config config;
  const Shape shape;
  /// Those that were given as MODEL, or else the head that the checkpoint was fine-tuned with.
  std::optional<Prompts> prompts;

 private:
  std::shared_ptr<Repository> repository_;
  std::vector<fs::path> files_;
  std::string state_key_;
};

}  // namespace unseen::clip
