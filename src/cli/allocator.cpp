#include "cli/allocator.h"

#include <c10/core/CPUAllocator.h>
#include <malloc.h>

#include <cstdint>
#include <cstdlib>

namespace unseen::cli {
namespace {

/// LibTorch's own allocator calls posix_memalign, which cannot reuse a freed block for a request of the same size, so
/// that the heap grows over the first steps of training. This one aligns within an ordinary block.
class AligningAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    if (bytes == 0) return {nullptr, nullptr, release, c10::kCPU};
    auto* block = static_cast<uint8_t*>(std::malloc(bytes + alignment));
    if (block == nullptr) throw std::bad_alloc();
    const auto offset = static_cast<uint8_t>(alignment - reinterpret_cast<uintptr_t>(block) % alignment);
    block[offset - 1] = offset;
    return {block + offset, block + offset, release, c10::kCPU};
  }

  c10::DeleterFnPtr raw_deleter() const override { return release; }
  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }

 private:
  static constexpr size_t alignment = 64;

  static void release(void* data) {
    if (auto* bytes = static_cast<uint8_t*>(data)) std::free(bytes - bytes[-1]);
  }
};

}  // namespace

void keep_freed_memory() {
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
  mallopt(M_TOP_PAD, 64 << 20);
  static AligningAllocator allocator;
  c10::SetCPUAllocator(&allocator, /*priority=*/1);
}

void keep_some_freed_memory() {
  // glibc keeps up to twice the largest block under 32 MiB that it has seen freed.
  void* volatile block = std::malloc(31 << 20);
  std::free(block);
}

}  // namespace unseen::cli
