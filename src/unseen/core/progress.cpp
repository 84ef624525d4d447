#include "unseen/core/progress.h"

namespace unseen {

Progress::Progress(ProgressSink sink, ProgressState start) : sink_(std::move(sink)), state_(std::move(start)) {
  advance(state_.resumed);
}

Progress::~Progress() {
  state_.ended = true;
  advance(0);
}

void Progress::advance(int64_t amount) {
  const std::scoped_lock lock(mutex_);
  state_.done += amount;
  state_.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  if (sink_) sink_(state_);
}

}  // namespace unseen
