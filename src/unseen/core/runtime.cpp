#include "unseen/core/runtime.h"

#include <ATen/Parallel.h>
#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>
#include <omp.h>
#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "unseen/core/device.h"
#include "unseen/core/interrupt.h"

// Absent from a torch without MKL. Returns the count that it replaces.
extern "C" [[gnu::weak]] int MKL_Set_Num_Threads_Local(int count);

namespace unseen {
namespace {

namespace fs = std::filesystem;

/// How many threads of this job's `for_each` have nothing to do.
thread_local std::atomic<int64_t>* idle_threads = nullptr;

/// The quota set on one cgroup folder, in CPUs, under version 2 or version 1.
double cpu_quota(const fs::path& folder) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : HUGE_VAL;
}

}  // namespace

int64_t available_cpus(const fs::path& cgroup_root) {
  cpu_set_t mask;
  const int allowed = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : omp_get_num_procs();
  double cpus = std::min<double>(allowed, cpu_quota(cgroup_root));
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (fs::path group = line.substr(4); !group.empty(); group = group.parent_path()) {
      cpus = std::min(cpus, cpu_quota(cgroup_root / group));
    }
  }
  return std::max<int64_t>(1, std::llround(cpus));
}

std::string cpu_identity() {
  cpu_set_t mask{};
  sched_getaffinity(0, sizeof mask, &mask);
  return {reinterpret_cast<const char*>(&mask), sizeof mask};
}

OperatorThreads::OperatorThreads(int64_t count) : outer_(at::get_num_threads()) {  // Whose first use resets the count.
  omp_set_num_threads(static_cast<int>(count));
  if (MKL_Set_Num_Threads_Local != nullptr) outer_in_mkl_ = MKL_Set_Num_Threads_Local(static_cast<int>(count));
}

OperatorThreads::~OperatorThreads() {
  omp_set_num_threads(outer_);
  if (MKL_Set_Num_Threads_Local != nullptr) MKL_Set_Num_Threads_Local(outer_in_mkl_);
}

void Runtime::for_each(int64_t count, const std::function<void(int64_t)>& job) const {
  std::atomic<int64_t> next = 0;
  std::mutex mutex;
  std::exception_ptr failure;
  int64_t failed_job = count;
  const int64_t team = std::clamp<int64_t>(count, 1, threads);
  std::atomic<int64_t> idle = threads - team;
#pragma omp parallel num_threads(static_cast<int>(team))
  {
    std::atomic<int64_t>* const outer_idle = std::exchange(idle_threads, &idle);
    const OperatorThreads alone(1);
    const c10::NoGradGuard no_grad;
    const c10::Device outer_device = std::exchange(statistics_device, device);
    // A team of its own, in which this is thread 0. ImageMagick sizes its buffers for one thread, and then indexes them
    // by the OpenMP thread number.
#pragma omp parallel num_threads(1)
    for (int64_t index = next++; index < count; index = next++) {
      try {
        check_interrupt();
        job(index);
      } catch (...) {
        next = count;
        const std::scoped_lock lock(mutex);
        if (index < failed_job) {
          failed_job = index;
          failure = std::current_exception();
        }
      }
    }
    statistics_device = outer_device;
    idle_threads = outer_idle;
    ++idle;
  }
  if (failure) std::rethrow_exception(failure);
}

void with_idle_threads(int64_t most, const std::function<void(int64_t, int64_t)>& part) {
  if (idle_threads == nullptr || most < 2) return part(0, 1);
  const int64_t idle = idle_threads->exchange(0);
  const int64_t parts = std::min(most, idle + 1);
  *idle_threads += idle - (parts - 1);
  const auto give_back = c10::make_scope_exit([&] { *idle_threads += parts - 1; });
  std::vector<std::jthread> helpers;
  for (int64_t i = 1; i < parts; ++i) helpers.emplace_back(part, i, parts);
  part(0, parts);
}

}  // namespace unseen
