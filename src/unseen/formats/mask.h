#pragma once

#include "unseen/formats/image.h"

namespace unseen {

/// The number in each pixel of a PNG file, [height, width] in 32 bits: its grey level, or its place in the palette.
at::Tensor read_mask(const fs::path& path);

}  // namespace unseen
