#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>

namespace unseen {

struct ProgressState {
  std::string task;
  std::string unit;  ///< Singular: "image", "byte".
  int64_t total = 0;
  int64_t done = 0;
  int64_t resumed = 0;  ///< The part of `done` that was there at the start, and so does not count towards the rate.
  double seconds = 0;
  bool ended = false;  ///< The last report of this task, whether or not it succeeded.
};

/// How a front end shows progress. It is never called from two threads at once for one task. May be empty.
using ProgressSink = std::function<void(const ProgressState&)>;

/// Counts the work done on one task, from any thread.
class Progress {
 public:
  Progress(ProgressSink sink, ProgressState start);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void advance(int64_t amount = 1);

 private:
  ProgressSink sink_;
  ProgressState state_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::mutex mutex_;
};

}  // namespace unseen
