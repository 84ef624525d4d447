#pragma once

#include <string>
#include <string_view>

#include "unseen/core/files.h"
#include "unseen/core/tensor.h"
#include "unseen/core/text.h"

namespace unseen {

struct Image {
  at::Tensor pixels;  ///< [height, width, 3], 8-bit RGB.
  Strings changes;    ///< What decoding altered that the user should hear of, such as "alpha channel dropped".
};

/// Whether the name ends as an image file's does, in any letter case. Decoding goes by content, not by name.
bool has_image_extension(std::string_view name);

/// Gives the pixels of Pillow's `convert("RGB")`, except that 16-bit grey is scaled rather than clipped.
/// `upright` applies the EXIF orientation.
Image read_image(const fs::path& path, bool upright);

/// `pixels` is [height, width, 3].
std::string encode_jpeg(const at::Tensor& pixels);

}  // namespace unseen
