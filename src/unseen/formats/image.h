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
  at::Tensor depth;   ///< If the file is 16-bit grey: like `pixels`, with each sample's high byte, its low byte and 0.
};

/// Throws for an image that is past the limit.
void require_few_pixels(int64_t height, int64_t width, const std::string& where);

/// Whether the name ends as an image file's does, in any letter case. Decoding goes by content, not by name.
bool has_image_extension(std::string_view name);

/// An image as its source holds it: the bytes of a file, or pixels.
struct StoredImage {
  fs::path path;  ///< For messages.
  std::string bytes;
  bool upright = true;  ///< Whether decoding applies the EXIF orientation.
  at::Tensor pixels;    ///< If defined, there is nothing to decode.

  /// The same for two images only if they decode alike.
  std::string digest() const;
  /// Gives the pixels of Pillow's `convert("RGB")`, except that 16-bit grey is scaled rather than clipped.
  Image decode() const;
};

StoredImage read_image(const fs::path& path, bool upright);

/// Decodes BMP and PNM for a libvips without ImageMagick, as the wheel's is. Gives an undefined tensor for damaged
/// data.
inline at::Tensor (*decode_bitmap)(std::string_view bytes) = nullptr;

/// `pixels` is [height, width, 3].
std::string encode_jpeg(const at::Tensor& pixels, int quality = 85);
/// If `smallest`, it takes longer.
std::string encode_png(const at::Tensor& pixels, bool smallest = false);

}  // namespace unseen
