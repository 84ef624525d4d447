#pragma once

#include <atomic>
#include <exception>

namespace unseen {

/// Thrown from long loops once a stop was requested, so that destructors remove unfinished files.
struct Interrupted : std::exception {
  const char* what() const noexcept override { return "interrupted"; }
};

/// Set by the front end, for instance from a signal handler.
inline std::atomic<bool> stop_requested = false;

inline void check_interrupt() {
  if (stop_requested.load(std::memory_order_relaxed)) throw Interrupted();
}

}  // namespace unseen
