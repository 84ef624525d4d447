// Times passes over the data once the model is loaded and warm, and saves the features.
// Usage: network_rate MODEL DATA PRECISION FEATURES.safetensors [BATCH]
#include <chrono>
#include <iostream>

#include "cli/allocator.h"
#include "unseen/commands/context.h"

int main(int argc, char** argv) try {
  using namespace unseen;
  const Strings arguments(argv + 1, argv + argc);
  cli::keep_freed_memory();
  const OperatorThreads alone(1);
  const Context context = {
      {available_cpus()},
      {.precision = arguments.at(2), .batch_size = argc > 5 ? std::stoi(arguments[4]) : 0, .no_cache = true}};
  Inputs inputs = {arguments.at(0), arguments.at(1)};
  const auto data = context.dataset(inputs);
  if (!data->catalog().holds_clouds) {
    inputs.model_options.size = {"224"};
    inputs.model_options.mean = inputs.model_options.deviation = {"0.5", "0.5", "0.5"};
  }
  const auto model = context.model(inputs, *data);
  const PassRequest request = {pooled_layers(model->info(), {}), /*logits=*/data->catalog().holds_clouds};
  save_features(context.features(*model, *data, request), arguments.at(3));

  const auto start = std::chrono::steady_clock::now();
  const Features features = context.features(*model, *data, request);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  std::cout << Json{{"images_per_second", static_cast<double>(features.catalog.size()) / elapsed.count()},
                    {"multiply_adds", model->info().cost}}
            << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
