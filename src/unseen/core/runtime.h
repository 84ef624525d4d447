#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <filesystem>
#include <functional>

#include "unseen/core/progress.h"
#include "unseen/core/ranks.h"

namespace unseen {

/// The CPUs that this process may use: the smaller of its affinity mask and its cgroup quota.
int64_t available_cpus(const std::filesystem::path& cgroup_root = "/sys/fs/cgroup");

/// The same for two processes of one machine only if they may run on the same CPUs.
std::string cpu_identity();

/// Sets how many threads share each tensor operation that this thread starts, for as long as it lives. Unlike
/// `at::set_num_threads`, it leaves the rest of the process alone.
class OperatorThreads {
 public:
  explicit OperatorThreads(int64_t count);
  OperatorThreads(const OperatorThreads&) = delete;
  OperatorThreads& operator=(const OperatorThreads&) = delete;
  ~OperatorThreads();

 private:
  int outer_;
  int outer_in_mkl_ = 0;
};

/// What every long computation needs to know about the run that it is part of.
struct Runtime {
  int64_t threads = 1;
  uint64_t seed = 0;
  ProgressSink progress;
  c10::Device device = c10::kCPU;
  Ranks ranks;

  /// Runs `job(0)` to `job(count - 1)`, without gradients, each on one thread. Tensor operations inside a job stay on
  /// that thread, so no core waits at a barrier and no result depends on the number of threads. After an exception no
  /// new job starts, and the one from the lowest job is rethrown.
  void for_each(int64_t count, const std::function<void(int64_t)>& job) const;
};

/// Inside a job, runs `part(i, parts)` for each i at once, on this thread and on as many others, up to `most` in all,
/// as have run out of jobs. The outcome must not depend on `parts`, and a part must neither throw nor use tensors.
void with_idle_threads(int64_t most, const std::function<void(int64_t part, int64_t parts)>& part);

}  // namespace unseen
