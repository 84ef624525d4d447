// Prints the seconds that each corruption takes for one image on one thread, averaged over its severities. Usage: DATA
#include <chrono>
#include <iostream>

#include "cli/allocator.h"
#include "unseen/core/runtime.h"
#include "unseen/data/corruptions/corruption.h"
#include "unseen/data/dataset.h"

int main(int count, char** arguments) try {
  using namespace unseen;
  if (count != 2) return 1;
  cli::keep_freed_memory();
  const OperatorThreads alone(1);
  const auto data = open_dataset(arguments[1], {}, 0);
  const int64_t images = data->catalog().size();
  Json times;
  for (const Corruption& corruption : corruptions()) {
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
  std::cout << dump_json(times) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
