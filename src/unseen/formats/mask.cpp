#include "unseen/formats/mask.h"

#include <zlib.h>

namespace unseen {
namespace {

/// Makes each colour of the palette the grey of its own number, so that decoding gives the numbers.
void number_palette(std::string& png) {
  const std::span bytes(reinterpret_cast<uint8_t*>(png.data()), png.size());
  constexpr size_t signature = 8;
  constexpr size_t word = 4;  // A chunk is its length, its name, its content and a checksum.
  for (size_t at = signature, length = 0; at + 3 * word <= png.size(); at += length + 3 * word) {
    length = 0;
    for (const uint8_t byte : bytes.subspan(at, word)) length = length << 8 | byte;
    if (png.compare(at + word, word, "PLTE") != 0 || at + length + 3 * word > png.size()) continue;
    for (size_t i = 0; i < length; ++i) bytes[at + 2 * word + i] = i / 3;
    const uLong checksum = crc32_z(0, &bytes[at + word], word + length);
    for (size_t i = 0; i < word; ++i) bytes[at + 2 * word + length + i] = checksum >> (24 - 8 * i);
  }
}

}  // namespace

at::Tensor read_mask(const fs::path& path) {
  constexpr size_t bit_depth = 24;  // Offsets in the header.
  constexpr size_t colour_type = 25;
  const char* remedy = "save it as an 8-bit grey or palette PNG that holds each pixel's part as a number";
  StoredImage file = read_image(path, /*upright=*/false);
  if (!file.bytes.starts_with("\x89PNG") || file.bytes.size() <= colour_type)
    throw Error(path, "it is not a PNG file", remedy);
  if (file.bytes[colour_type] == 3) {
    number_palette(file.bytes);
  } else if (file.bytes[bit_depth] < 8) {
    throw Error(path, "its pixels have fewer than 8 bits, and could stand for any numbers", remedy);
  }
  const Image image = file.decode();
  at::Tensor first = image.pixels.select(2, 0).to(at::kInt);
  if (image.depth.defined()) return first * 256 + image.depth.select(2, 1);
  if (file.bytes[bit_depth] > 8 || !image.pixels.narrow(2, 0, 2).equal(image.pixels.narrow(2, 1, 2)))
    throw Error(path, "it holds colours", remedy);
  return first;
}

}  // namespace unseen
