#pragma once

#include <span>

#include "unseen/ops/kernels/activation.h"
#include "unseen/ops/kernels/buffer.h"

/// The matrix product behind linear layers, convolutions and distances. Each output is summed in an order that depends
/// on nothing but the length of its row.
namespace unseen::ops::kernels {

/// Bytes `first` to `end` from the start of a row, which are a whole number of words.
struct Run {
  int64_t first;
  int64_t end;
};

/// The left side: one row for each position of each image, read where it lies. Strides are in bytes.
struct Patchwork {
  const uint8_t* data;
  int64_t height;
  int64_t width;
  int64_t image_stride;
  int64_t line_stride;
  int64_t position_stride;
  std::span<const Run> runs;
  const Quantiser* quantisers;  ///< For int8, one for each image.
};

/// The right side. Its columns are padded to a multiple of `panel_step`.
struct Panels {
  Operand operand;
  int64_t columns;
  int64_t words;  ///< In each column.
  float* data;
  float* terms;  ///< Three padded rows: the bias; and for int8 each column's step and sum.
};

/// out = activation(product + bias + residual), where both are [rows, columns] and of one type, and may be the same.
struct Finish {
  Buffer out;
  const void* residual = nullptr;
  Activation activation = Activation::none;
};

bool can_multiply(Operand operand);

/// Panels that were packed under another step, which is to say for another instruction set, cannot be used.
int64_t panel_step();

/// Fills in `count` columns, from one that is a multiple of twice `panel_step`. Word k of the c-th of them is at
/// `from[c * column_stride + k * word_stride]`.
void pack(const float* from, int64_t column_stride, int64_t word_stride, int64_t first, int64_t count,
          const Panels& panels);

void multiply(const Patchwork& left, int64_t first_row, int64_t rows, const Panels& right, const Finish& finish);

}  // namespace unseen::ops::kernels
