#pragma once

#include "unseen/commands/multimodal/plan.h"
#include "unseen/models/multimodal/network.h"

namespace unseen::multimodal {

/// The part that the network sees in each pixel of a whole frame, from one of its images: [height, width, 1].
at::Tensor predict(const Network& network, const Frame& frame, Kind image, ops::Precision precision);

/// The `pixel_confusion` of the test frames that have that image.
at::Tensor confusion_on(const Plan& plan, const Network& network, Kind image, ops::Precision precision,
                        const Runtime& runtime);

}  // namespace unseen::multimodal
