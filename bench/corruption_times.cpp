// Prints the seconds that each corruption takes for one sample on one thread, averaged over its severities; and, for
// point clouds, those of WOLFMix. Usage: DATA
#include <ATen/ops/stack.h>

#include <chrono>
#include <iostream>

#include "cli/allocator.h"
#include "unseen/core/runtime.h"
#include "unseen/data/clouds/wolfmix.h"
#include "unseen/data/corruptions/corruption.h"
#include "unseen/data/dataset.h"

namespace unseen {
namespace {

double wolfmix_seconds(const Dataset& data) {
  constexpr int64_t batch = 32;
  constexpr int64_t steps = 100;
  const Strings names = {"wolfmix"};
  std::chrono::duration<double> total{};
  for (int64_t step = 0; step < steps; ++step) {
    std::vector<at::Tensor> clouds(batch);
    for (int64_t i = 0; i < batch; ++i)
      clouds[i] = data.load((step * batch + i) % data.catalog().size()).tensors.at("image");
    const auto start = std::chrono::steady_clock::now();
    for (int64_t i = 0; i < batch; ++i)
      clouds[i] = augment_cloud(clouds[i], names, QuickRandom(step * batch + i, "cloud"));
    rs_mix(at::stack(clouds), QuickRandom(step, "mix"));
    total += std::chrono::steady_clock::now() - start;
  }
  return total.count() / (steps * batch);
}

}  // namespace
}  // namespace unseen

int main(int count, char** arguments) try {
  using namespace unseen;
  if (count != 2) return 1;
  cli::keep_freed_memory();
  const OperatorThreads alone(1);
  const auto data = open_dataset(arguments[1], {}, 0);
  const int64_t images = data->catalog().size();
  Json times;
  for (const Corruption& corruption : corruptions()) {
    if (corruption.is_for_clouds != data->catalog().holds_clouds) continue;
    std::chrono::duration<double> total{};
    for (int64_t severity = 1; severity <= severities; ++severity) {
      const Condition condition = {&corruption, severity};
      condition.apply(data->load(0).tensors.at("image"), 0, "to fill its tables");
      for (int64_t row = 0; row < images; ++row) {
        const Sample sample = data->load(row);
        const auto start = std::chrono::steady_clock::now();
        condition.apply(sample.tensors.at("image"), 0, sample.name);
        total += std::chrono::steady_clock::now() - start;
      }
    }
    times[corruption.name] = total.count() / static_cast<double>(images * severities);
  }
  if (data->catalog().holds_clouds) times["wolfmix"] = wolfmix_seconds(*data);
  std::cout << dump_json(times) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
