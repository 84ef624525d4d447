#pragma once

#include <cstdint>

namespace unseen::ops {

/// The multiply-adds that linear layers, convolutions and attention have done on this thread.
inline thread_local int64_t multiply_adds = 0;

}  // namespace unseen::ops
