#pragma once

#include "unseen/ops/kernels/buffer.h"

namespace unseen::ops::kernels {

/// Copies channels-last images into the form that a product reads. A row of a matrix is an image of one pixel.
struct Staging {
  Buffer from;
  int64_t height = 1;
  int64_t width = 1;
  int64_t channels = 0;
  int64_t padding = 0;  ///< Pixels of zeros on every side.
  Operand operand = Operand::fp32;

  // For int8 only, where each image has a quantiser of its own.
  bool is_signed = false;  ///< Weights are, and their zero is 0.
  /// First turn each row by a Hadamard matrix, which spreads out the few large channels that transformers have. Turning
  /// both sides leaves their product as it was (Ashkboos et al. 2024, arXiv:2404.00456). Only for images of one pixel.
  bool turns = false;

  int64_t pixel_bytes() const { return channels * word_bytes / numbers_per_word(operand); }
  int64_t line_bytes() const { return (width + 2 * padding) * pixel_bytes(); }
  /// With zeros at the end, if a run of pixels can stop in the middle of a word.
  int64_t image_bytes() const {
    const int64_t bytes = (height + 2 * padding) * line_bytes();
    const bool overruns = pixel_bytes() % word_bytes != 0 && bytes > pixel_bytes();
    return rounded_up(bytes, word_bytes) + (overruns ? word_bytes : 0);
  }
};

/// `to` and `quantisers` are for the first of these `count` images.
void stage(const Staging& job, int64_t first, int64_t count, uint8_t* to, Quantiser* quantisers);

}  // namespace unseen::ops::kernels
