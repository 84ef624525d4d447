#pragma once

#include "unseen/commands/multimodal/options.h"
#include "unseen/core/runtime.h"

namespace unseen::multimodal {

/// Whether some frames are too few among all to fill half of every batch.
inline bool is_sliver(int64_t some, int64_t all) { return 12 * some < all; }

/// Which frames a protocol trains and tests on, and what it may see of each.
struct Plan {
  /// Reads every frame once, and throws for the first that is faulty, or if they do not suit the protocol.
  Plan(const MultimodalOptions& options, const Runtime& runtime);

  FrameSet frames;
  std::vector<Kinds> has;  ///< Of each frame, what may be seen.
  std::string digest;      ///< Of all that they hold.

  Indices labelled;
  Indices unlabelled;
  Indices test;
  Kind tested = depth;
  at::Tensor part_weights;  ///< In the loss; the rarer a part, the greater.

  Indices train() const;
  /// Those of the rows that have that kind.
  Indices with(const Indices& rows, Kind kind) const;
  /// Those kinds of that frame, as far as they may be seen.
  Frame read(int64_t row, Kinds kinds) const;
};

}  // namespace unseen::multimodal
