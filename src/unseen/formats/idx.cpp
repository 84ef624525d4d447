#include "unseen/formats/idx.h"

#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include <array>

#include "unseen/core/interrupt.h"

namespace unseen {

at::Tensor read_idx(const fs::path& path) {
  const File file(path, O_RDONLY);
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> stream(gzdopen(dup(file.descriptor()), "rb"), gzclose);
  const auto read = [&](void* to, size_t count) {
    check_interrupt();
    if (gzfread(to, 1, count, stream.get()) != count) throw damaged_file(path);
  };

  std::array<uint8_t, 4> word{};
  read(word.data(), word.size());
  constexpr uint8_t unsigned_bytes = 0x08;
  if (word[0] != 0 || word[1] != 0 || word[2] != unsigned_bytes || word[3] < 1 || word[3] > 4) {
    throw Error(path, "it is not an IDX array of unsigned bytes", "give a file in the format of MNIST");
  }
  std::vector<int64_t> shape(word[3]);
  double bytes = 1;
  for (int64_t& extent : shape) {
    read(word.data(), word.size());
    for (const uint8_t byte : word) extent = extent << 8 | byte;
    bytes *= static_cast<double>(extent);
  }
  if (bytes == 0) throw Error(path, "its array is empty", "give a file that holds images");
  require_unpackable(path, bytes);

  const Mapping data = allocate_bytes(static_cast<size_t>(bytes));
  constexpr size_t step = 16 << 20;
  for (size_t done = 0; done < data.size; done += step) read(data.data.get() + done, std::min(step, data.size - done));
  int status = Z_OK;
  const bool at_end = gzread(stream.get(), word.data(), 1) == 0;  // Reaching the end is what checks gzip's checksum.
  gzerror(stream.get(), &status);
  if (!at_end || status != Z_OK) throw damaged_file(path);
  return mapped_tensor(data, 0, shape, at::kByte);
}

}  // namespace unseen
