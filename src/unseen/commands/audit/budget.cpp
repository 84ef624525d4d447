#include "unseen/commands/audit/budget.h"

#include "unseen/data/corruptions/corruption.h"
#include "unseen/features/near_duplicates.h"

namespace unseen::audit {
namespace {

struct Grid {
  int64_t images = 0;
  int64_t levels = 0;

  double cells() const { return static_cast<double>(images * levels); }
  /// What it takes to get from here to that, since earlier passes are shared.
  double work_to(Grid next) const { return next.cells() - static_cast<double>(std::min(images, next.images) * levels); }
};

/// The most that `affordable` further cells give. More images come before more severities, and a small gain is not
/// worth another round.
Grid grown(Grid now, double affordable, Grid most) {
  Grid best = now;
  for (int64_t levels = now.levels; levels <= most.levels; ++levels) {
    const auto added = static_cast<double>(levels - now.levels);
    const double images = affordable >= static_cast<double>(now.images) * added
                              ? (affordable + now.cells()) / static_cast<double>(levels)
                              : affordable / added;
    const Grid candidate = {static_cast<int64_t>(std::min(images, static_cast<double>(most.images))), levels};
    if (candidate.cells() > 1.07 * best.cells()) best = candidate;
  }
  // The estimate of the cost is only as good as the last round was long.
  return best.images > 5 * now.images ? Grid{5 * now.images, now.levels} : best;
}

}  // namespace

double Budget::elapsed() const {
  return ranks_.agreed(std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count());
}

double Budget::seconds_of(const std::function<void()>& work) const {
  const double before = elapsed();
  work();
  return std::max(elapsed() - before, 1e-6);
}

Sizes Budget::plan(const Analyses& analyses) {
  const Context& context = analyses.context();
  Runtime runtime = context.runtime;
  runtime.progress = {};
  const Pools& pools = analyses.pools;
  const int64_t workers = ranks_.agreed(runtime.threads * ranks_.size());
  const auto seconds_each = [&](const SharedData& data, const auto& work) {
    return seconds_of([&] { work(data); }) / static_cast<double>(data->catalog().size());
  };
  for (const Dossier& dossier : analyses.dossiers) {
    const Model& model = analyses.model(dossier);
    const Pass pass(model, *pools.data, {.layers = pooled_layers(model.info(), {}), .is_transient = true}, context.pass,
                    runtime);
    const SharedData some = pools.test.first(std::max<int64_t>(context.pass.batch_for(model.info()) * workers, 8));
    const auto run = [&](const SharedData& data) { pass.run(*data); };
    run(some);  // Which packs the weights.
    per_image_ += seconds_each(some, run);
  }
  const auto images_in = [&](double share, double each, double least, double most) {
    return static_cast<int64_t>(std::clamp(share * seconds_ / each, least, most));
  };
  const auto further_sets = static_cast<double>(pools.shifted.size() + (pools.outliers.size() > 0 ? 1 : 0));
  Sizes sizes = {.test = images_in(further_sets > 0 ? 0.2 : 0.3, per_image_, 50, 10'000),
                 .train = images_in(0.2, per_image_, 50, 5000),
                 .layers = images_in(0.1, per_image_, 100, 2000),
                 .shifted = images_in(0.15 / std::max(further_sets, 1.0), per_image_, 50, 10'000)};
  if (pools.data->catalog().classes.size() <= 100) {  // Then it is mostly of images that are run anyway.
    const bool halves = pools.train.size() == 0 && analyses.needs_probe();
    sizes.layers = std::max(sizes.layers, sizes.test + (halves ? sizes.train : 0));
  }
  // Scoring an image at every layer takes about this long on one thread, however quick the network is.
  const double scoring =
      0.012 * static_cast<double>(analyses.dossiers.size()) / ranks_.agreed(runtime.threads).get<double>();
  sizes.layers = std::min(sizes.layers, images_in(0.1, scoring, 100, 2000));
  if (!pools.data->catalog().inputs) {
    const double reading = seconds_each(pools.test.first(16 * workers), [&](const SharedData& data) {
      const Fingerprints prints(data, context.pass.strict, runtime);
    });
    // The search grows with the square of the images, at about 10 million pairs a second on each thread.
    const double searchable = std::sqrt(0.04 * seconds_ * 1e7 * ranks_.agreed(runtime.threads).get<double>() / 2);
    sizes.compared = std::max(sizes.test, images_in(0.03, reading, 0, searchable));
  }
  return sizes;
}

void Budget::spend_on_corruptions(Analyses& analyses, Sizes& sizes) const {
  const auto kinds = static_cast<double>(
      CorruptionOptions{.severities = {"1"}}.conditions(analyses.pools.data->catalog().holds_clouds).size());
  const auto left = [&] { return std::max(0.98 * seconds_ - 1 - elapsed(), 0.0); };  // Less what the report takes.
  const Grid most = {std::min({analyses.pools.test.size(), sizes.test, int64_t{1000}}),
                     sizes.severities > 0 ? sizes.severities : severities};
  Grid done = {0, std::max<int64_t>(sizes.severities, 1)};
  const double fifth = left() / 5 / (kinds * per_image_ * static_cast<double>(done.levels));
  Grid next = {std::min(most.images, static_cast<int64_t>(std::clamp(fifth, 4.0, 32.0))), done.levels};
  while (next.cells() > done.cells()) {
    const double each = seconds_of([&] { analyses.corrupt(next.images, next.levels); }) / done.work_to(next);
    done = next;
    next = grown(done, left() / std::max(each, 0.85 * kinds * per_image_), most);  // Those may have been cached.
  }
  sizes.corrupted = done.images;
  sizes.severities = done.levels;
}

}  // namespace unseen::audit
