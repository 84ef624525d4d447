// Lets the Python tests compare pixels with Pillow's and transformers'.
// Usage: dump_pixels OUT.safetensors MODEL IMAGE...   With "-" as MODEL, images are only decoded.
#include <iostream>

#include "unseen/formats/image.h"
#include "unseen/formats/safetensors.h"
#include "unseen/models/checkpoint.h"

int main(int argc, char** argv) try {
  using namespace unseen;
  const Strings arguments(argv + 1, argv + argc);
  const auto model = arguments.at(1) == "-" ? nullptr : Checkpoint(arguments[1], {}, {}).load();
  Safetensors file;
  for (const std::string& path : std::span(arguments).subspan(2)) {
    try {
      at::Tensor& pixels = file.tensors[path] = read_image(path, /*upright=*/true).decode().pixels;
      if (model) pixels = model->info().recipe.normalise(model->info().recipe.frame(pixels).contiguous().unsqueeze(0));
    } catch (const Error& error) {
      file.metadata[path] = error.cause();
    }
  }
  write_safetensors(arguments[0], file);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
