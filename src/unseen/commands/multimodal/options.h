#pragma once

#include "unseen/data/frames/frame_set.h"
#include "unseen/train/options.h"

namespace unseen::multimodal {

/// Each adds to the one before.
inline const Strings objective_names = {"none", "cmc", "hcmoco"};

struct MultimodalOptions {
  std::string data;
  Strings objectives;
  std::string protocol = "rgb-to-depth";
  std::string modality = "auto";
  double label_share = NAN;
  std::string encoder;
  int64_t size = 0;
  int64_t seeds = 1;
  double first_stage = 0.25;
  FrameOptions frames;
  TrainOptions training = {.steps = 800, .batch_size = 16, .schedule = "cosine"};

  void describe(Fields& fields);
  /// With the defaults that depend on other options filled in. Throws for options that do not go together.
  MultimodalOptions resolved(const std::string& precision) const;

  bool scores() const { return protocol != "pretrain"; }
  bool transfers() const { return protocol == "transfer"; }
};

}  // namespace unseen::multimodal
