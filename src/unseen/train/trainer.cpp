#include "unseen/train/trainer.h"

#include <chrono>
#include <cmath>

#include "unseen/core/format.h"
#include "unseen/core/random.h"
#include "unseen/features/features.h"
#include "unseen/ops/training.h"
#include "unseen/train/optimizer.h"
#include "unseen/train/parameters.h"

namespace unseen {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::minutes longest_unsaved{5};

void add_under(const std::string& prefix, const NamedTensors& tensors, NamedTensors& all) {
  for (const auto& [name, tensor] : tensors) all[prefix + name] = tensor;
}

/// A CPU is fastest on few images at a time, but parts must not change the result unasked.
int64_t part_size(const Trainer& trainer) {
  if (trainer.options.micro_batch > 0) return trainer.options.micro_batch;
  const int64_t whole = trainer.options.batch_size;
  const NativeModel& model = trainer.model;
  if (!model.info().device.is_cpu() || !trainer.objective.is_separable() || model.learns_batch_statistics())
    return whole;
  // Adding a part's gradients to the others takes a pass over every weight, which the part must be large enough to
  // hide.
  const int64_t least = trainer.runtime.ranks.size() * std::max({int64_t{8}, 2 * trainer.runtime.threads,
                                                                 1600 * model.weight_count() / model.info().cost});
  const int64_t parts = std::max<int64_t>(whole / least, 1);
  return (whole + parts - 1) / parts;
}

struct Gradient {
  double loss = 0;
  double share = 0;  ///< Of the batch that could be read, and by which the gradients are therefore too small.
};

/// What one rank runs of a part of a batch.
struct Piece {
  std::vector<Batch> batches;
  ops::BatchPlace place;
  double images = 0;  ///< That it stands for; none if a stream had none that could be read.
};

/// The `count` images from position `first` of the streams, divided among the ranks. `read` counts the images of the
/// batch that could be read so far.
Piece draw(Trainer& trainer, Journal& journal, int64_t first, int64_t count, int64_t& read, const Ranks& ranks) {
  const Ranks::Share own = ranks.share(count);
  Piece piece = {.place = {read, ranks}};
  Json skipped = Json::object();
  for (Stream& stream : trainer.streams) {
    piece.batches.push_back(stream.draw(first + own.first, own.count, trainer.runtime));
    for (const Skipped& sample : piece.batches.back().skipped) skipped[sample.name] = sample.reason;
  }
  if (std::ranges::none_of(piece.batches, [](const Batch& batch) { return batch.rows.empty(); }))
    piece.images = static_cast<double>(piece.batches.front().rows.size());

  Indices images;
  for (const Json& drawn : ranks.gather({{"images", piece.images}, {"skipped", skipped}})) {
    images.push_back(drawn["images"]);
    for (const auto& [name, reason] : drawn["skipped"].items()) journal.skipped[name] = reason;
  }
  if (ranks.size() > 1 && (contains(images, 0) || !trainer.objective.is_separable())) {
    // A rank with no image could not join in a batch norm, so each runs them all, for its share.
    piece = draw(trainer, journal, first, count, read, Ranks());
    piece.images /= static_cast<double>(ranks.size());
    return piece;
  }
  const int64_t all = std::reduce(images.begin(), images.end());
  piece.place.first += std::reduce(images.begin(), images.begin() + ranks.rank());
  piece.place.first *= std::ssize(trainer.streams);  // An objective may run the images of all its streams as one batch.
  piece.place.share = piece.images / static_cast<double>(std::max<int64_t>(all, 1));
  read += all;
  return piece;
}

/// If no image of a step can be read, a further `attempt` draws others from beyond the end of the run.
Gradient accumulate(Trainer& trainer, Journal& journal, int64_t attempt = 0) {
  const Ranks& ranks = trainer.runtime.ranks;
  const int64_t whole = trainer.options.batch_size;
  const int64_t part = ranks.agreed(part_size(trainer));
  const c10::AutoGradMode recorded(true);
  const ops::PrecisionScope precision(trainer.precision);
  const int64_t start = (journal.step() + attempt * trainer.options.steps) * whole;
  const at::Tensor sums = to_tensor<double>({0, 0});
  const std::span<double> total = elements<double>(sums);
  for (int64_t first = 0, read = 0; first < whole; first += part) {
    const Piece piece = draw(trainer, journal, start + first, std::min(part, whole - first), read, ranks);
    if (piece.images == 0) continue;
    const ops::TrainingScope training(derive_seed(trainer.runtime.seed, sformat("step {}", journal.step())),
                                      piece.place);
    const double share = piece.images / static_cast<double>(whole);
    const at::Tensor loss = trainer.objective.loss(trainer.model, piece.batches) * share;
    loss.backward();
    total[0] += loss.item<double>();
    total[1] += share;
  }
  ranks.sum({sums});
  if (total[1] > 0) return {total[0] / total[1], total[1]};
  constexpr int64_t most_attempts = 100;
  if (attempt < most_attempts) return accumulate(trainer, journal, attempt + 1);
  const auto& [name, reason] = *journal.skipped.begin();
  throw Error("", sformat("hardly any training image can be read; {}: {}", name, reason),
              "restore the files, and run this again");
}

Error divergence(const std::string& task, const RunFolder& folder, int64_t step, const std::string& what) {
  const int64_t saved = folder.journal().step();
  const bool has_model = saved > 0 && !folder.is_transient() && fs::exists(folder.last_model());
  return {task,
          sformat("training diverged: {} at step {}{}", what, step,
                  has_model ? sformat(". {} is intact, from step {}", folder.last_model().string(), saved) : ""),
          saved > 0 && !folder.is_transient() ? "lower --lr, and choose another --out" : "lower --lr"};
}

}  // namespace

void Trainer::run(RunFolder& folder) {
  Journal journal = folder.journal();
  const bool trains_model = objective.trains_model();
  const bool keeps = keeps_tensors || !trains_model;
  if (journal.finished && !keeps) return;
  NamedTensors learned;
  if (options.steps > 0 && trains_model) {
    model.copy_to(model.info().device);
    model.make_trainable(options.freeze);
    for (const auto& [name, tensor] : model.tensors()) {
      if (!objective.trains(tensor)) tensor.requires_grad_(false);
    }
    add_under("model.", changing(model.tensors()), learned);
  }
  add_under(objective_prefix, objective.state(), learned);
  if (journal.finished) return folder.restore(learned);
  Optimizer optimizer(learned, options);
  NamedTensors state = learned;
  add_under("optimizer.", optimizer.state(), state);
  folder.restore(state);

  auto last_saved = Clock::now();
  const auto save = [&](bool measures) {
    objective.publish(model);
    for (const auto& [name, tensor] : trains_model ? model.tensors() : objective.state()) {
      if (!all_finite(tensor.detach()))
        throw divergence(task, folder, journal.step(), sformat("'{}' is not finite", name));
    }
    try {
      if (measures) measure(journal);
    } catch (const NonFiniteFeatures&) {
      if (journal.step() == 0) throw;
      throw divergence(task, folder, journal.step(), "the features are not finite");
    }
    if (journal.step() > 0 && trains_model && saves_model) folder.save_model(model, folder.last_model());
    journal.finished = journal.step() == options.steps;
    const bool is_needed = journal.step() > 0 && (keeps || !journal.finished);
    const NamedTensors& tensors = journal.finished ? learned : state;
    folder.save(journal, is_needed ? tensors : NamedTensors());
    last_saved = Clock::now();
  };
  if (journal.history.empty()) save(/*measures=*/true);

  while (!journal.finished) {
    const int64_t stop = std::min(options.steps, (journal.step() / options.every + 1) * options.every);
    {
      // A batch norm needs the whole batch, so the threads share each operator rather than the images.
      const OperatorThreads together(runtime.threads);
      Progress progress(runtime.progress, {.task = task.empty() ? "Training" : task,
                                           .unit = "step",
                                           .total = options.steps,
                                           .resumed = journal.step()});
      while (journal.step() < stop) {
        if (Clock::now() - last_saved > longest_unsaved) save(/*measures=*/false);
        const auto start = Clock::now();
        objective.begin_step(journal.step());
        const auto [loss, share] = accumulate(*this, journal);
        runtime.ranks.sum(optimizer.gradients());
        const double norm = optimizer.gradient_norm() / share;
        if (!std::isfinite(loss) || !std::isfinite(norm))
          throw divergence(task, folder, journal.step() + 1,
                           std::isfinite(loss) ? "the gradient is not finite" : "the loss is not finite");
        optimizer.update(journal.step(), share * (options.clip > 0 ? std::max(1.0, norm / options.clip) : 1));
        journal.losses.push_back(loss);
        journal.seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
        progress.advance();
      }
    }
    save(/*measures=*/true);
  }
}

}  // namespace unseen
