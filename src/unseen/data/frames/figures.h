#pragma once

#include "unseen/data/frames/frame_set.h"

namespace unseen::multimodal {

/// Drawn figures of jointed capsules, in random poses, clothes, light and surroundings, and with `body_parts`. They are
/// the same in every run. Half of those for training have masks.
FrameSet figures();

}  // namespace unseen::multimodal
