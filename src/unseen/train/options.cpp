#include "unseen/train/options.h"

#include <cmath>
#include <numbers>

#include "unseen/core/error.h"
#include "unseen/core/format.h"
#include "unseen/data/augmentation.h"

namespace unseen {

namespace {

// The journal of a run must fit in the header of one safetensors file.
constexpr int64_t most_steps = 1'000'000;
constexpr int64_t most_measurements = 1000;

}  // namespace

void TrainOptions::describe(Fields& fields) {
  fields.add("steps", &steps, "Updates of the weights; 0 only measures").between(0, most_steps);
  fields.add("batch_size", &batch_size, "Images in each update").between(1, 65536);
  fields.add("micro_batch", &micro_batch, "Add up a batch's gradients from parts of this size, to save memory");
  fields.add("optimizer", &optimizer, "What updates the weights").one_of({"adamw", "sgd", "nesterov"});
  fields.add(
      "lr", &lr,
      "The highest learning rate; by default 1e-4 for adamw and 0.01 for the others, or ten times that from scratch");
  fields.add("weight_decay", &weight_decay, "Applies to matrices and filters, not to biases and norms");
  fields.add("momentum", &momentum, "Of sgd and nesterov, or the first beta of adamw").between(0, 1);
  fields.add("schedule", &schedule, "How the learning rate falls to 0").one_of({"linear", "cosine", "constant"});
  fields.add("warmup", &warmup, "The share of the steps over which the learning rate rises from 0").between(0, 1);
  fields.add("drops", &drops, "Shares of the steps after each of which the learning rate is a fifth of what it was");
  fields.add("clip", &clip, "The largest norm of the gradient; 0 for no limit");
  fields.add("augment", &augment, "Random changes to training images; by default crop, or scale for point clouds")
      .one_of(augmentation_names());
  fields.add("freeze", &freeze, "Keep the network fixed up to this layer; 'embedding' trains only the head")
      .shown_as("LAYER");
  fields.add("every", &every, "Steps between measurements").between(1, most_steps);
}

void TrainOptions::validate(const std::string& precision) const {
  if (steps > 0 && precision == "int8")
    throw Error("--precision int8", "it has no gradients to train with", "use auto, bf16 or fp32");
  if (momentum == 1) throw Error("--momentum", "at 1 no gradient is ever forgotten", "give less, such as 0.9");
  for (const std::string& share : drops) {
    if (const double value = parse_number(share).value_or(0); value <= 0 || value >= 1)
      throw Error("--drops", sformat("'{}' is not between 0 and 1", share), "give shares of the run, such as 0.5,0.75");
  }
  if (steps > every * most_measurements) {
    throw Error("--every", sformat("the run would be measured over {} times", with_commas(most_measurements)),
                sformat("give {} or more", (steps + most_measurements - 1) / most_measurements));
  }
}

double TrainOptions::learning_rate(int64_t done) const {
  if (rate_at) return rate_at(done);
  const auto has_passed = [&](const std::string& share) { return done >= parse_number(share).value_or(1) * steps; };
  const double highest = highest_rate() * std::pow(0.2, std::ranges::count_if(drops, has_passed));
  const double rising = std::round(warmup * steps);
  if (done < rising) return highest * done / rising;
  const double progress = (done - rising) / (steps - rising);
  if (schedule == "cosine") return highest * (1 + std::cos(std::numbers::pi * progress)) / 2;
  return schedule == "linear" ? highest * (1 - progress) : highest;
}

}  // namespace unseen
