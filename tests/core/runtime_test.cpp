#include "unseen/core/runtime.h"

#include <ATen/Parallel.h>

#include "support/helpers.h"

namespace unseen {

TEST(Runtime, ACpuQuotaLimitsTheThreads) {
  const Scratch none;
  const Scratch version2;
  const Scratch version1;
  const Scratch generous;
  version2.write("cpu.max", "100000 100000\n");
  version1.write("cpu/cpu.cfs_quota_us", "50000\n");
  version1.write("cpu/cpu.cfs_period_us", "100000\n");
  generous.write("cpu.max", "max 100000\n");
  EXPECT_EQ(available_cpus(version2.path()), 1);
  EXPECT_EQ(available_cpus(version1.path()), 1);
  EXPECT_EQ(available_cpus(generous.path()), available_cpus(none.path()));
}

TEST(Runtime, RunsEveryJobOnceOnOneThreadAndLeavesTorchAsItWas) {
  const int threads_before = at::get_num_threads();
  Indices runs(100);
  Runtime{.threads = 3}.for_each(100, [&](int64_t job) { runs[job] += at::get_num_threads(); });
  EXPECT_EQ(runs, Indices(100, 1));
  EXPECT_EQ(at::get_num_threads(), threads_before);
  EXPECT_TRUE(c10::GradMode::is_enabled());
}

TEST(Runtime, RethrowsTheFirstFailure) {
  const auto fail_from_7 = [](int64_t job) {
    if (job >= 7) throw Error("", std::to_string(job), "");
  };
  EXPECT_EQ(error_of([&] { Runtime{.threads = 4}.for_each(100, fail_from_7); }), "7");
}

}  // namespace unseen
