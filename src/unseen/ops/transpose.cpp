#include "unseen/ops/transpose.h"

#include "unseen/ops/kernels/buffer_of.h"
#include "unseen/ops/slices.h"

namespace unseen::ops {

at::Tensor transposed(const at::Tensor& matrix) {
  constexpr int64_t band = 32;
  const int64_t rows = matrix.size(0);
  const int64_t columns = matrix.size(1);
  at::Tensor result = matrix.new_empty({columns, rows});
  buffer_of(matrix).visit([&]<class T>(T* from) {
    T* to = static_cast<T*>(result.data_ptr());
    for_slices((rows + band - 1) / band, [=](int64_t first_band, int64_t bands) {
      for (int64_t first = first_band * band; first < (first_band + bands) * band; first += band) {
        const int64_t end = std::min(first + band, rows);
        for (int64_t column = 0; column < columns; ++column) {
          for (int64_t row = first; row < end; ++row) to[column * rows + row] = from[row * columns + column];
        }
      }
    });
  });
  return result;
}

}  // namespace unseen::ops
