#include "unseen/features/sweep.h"

#include <mutex>

namespace unseen {

Sweep::Outcome Sweep::operator()(const Indices& rows, const Arithmetic& arithmetic, const Keep& keep) const {
  const int64_t total = std::ssize(rows);
  if (total == 0) return {};
  std::optional<Shelf> shelf;
  if (cache != nullptr) shelf.emplace(*cache, arithmetic, purpose);
  const bool is_kept = cache != nullptr || finished != nullptr;
  const Extractor network = is_kept ? with_usual_outputs(extract) : extract;

  const ModelInfo& model = extract.model->info();
  const c10::Device device = model.own_precision.empty() ? model.device : c10::kCPU;  // A module moves its own inputs.

  Outcome outcome;
  std::mutex mutex;
  const auto accept = [&](const Indices& done, std::vector<at::Tensor> vectors, const std::vector<Strings>& changes) {
    vectors.resize(extract.outputs.size());
    keep(done, vectors);
    const std::scoped_lock lock(mutex);
    outcome.kept.insert(outcome.kept.end(), done.begin(), done.end());
    for (const std::string& change : std::views::join(changes)) ++outcome.changes[change];
  };

  Progress progress(task.empty() ? ProgressSink() : runtime.progress, {.task = task, .unit = "image", .total = total});
  runtime.for_each((total + batch_size - 1) / batch_size, [&](int64_t job) {
    const std::span part = std::span(rows).subspan(job * batch_size, std::min(batch_size, total - job * batch_size));
    std::map<int64_t, std::string> digests;
    std::map<int64_t, Shelf::Row> found;
    int64_t cached = 0;
    const IsKnown is_known = [&](int64_t row, const std::string& digest) {
      digests[row] = digest;
      std::optional<Shelf::Row> stored = finished ? finished->find(extract, arithmetic, digest) : std::nullopt;
      if (!stored && shelf) {
        stored = shelf->find(digest);
        if (stored) ++cached;
        if (stored && finished) finished->add(extract, arithmetic, digest, *stored);
      }
      if (stored) found[row] = std::move(*stored);
      return found.contains(row);
    };
    std::vector<Skipped> skipped;
    for (Indices waiting(part.begin(), part.end()); !waiting.empty();) {
      const Batch batch =
          load_batch(data, waiting, model.recipe, strict, framing, is_kept ? is_known : IsKnown(), device);
      waiting = batch.deferred;
      skipped.insert(skipped.end(), batch.skipped.begin(), batch.skipped.end());
      if (batch.rows.empty()) continue;
      const std::vector<at::Tensor> vectors = network(batch.tensors.at("image"), arithmetic);
      accept(batch.rows, vectors, batch.changes);
      Strings keys;
      for (const int64_t row : batch.rows) keys.push_back(digests[row]);
      if (shelf && !contains(keys, "")) shelf->add(keys, vectors, batch.changes);
      for (int64_t i = 0; finished && !contains(keys, "") && i < std::ssize(keys); ++i) {
        Shelf::Row row = {vectors, batch.changes[i]};
        for (at::Tensor& vector : row.vectors) vector = vector.narrow(0, i, 1);
        finished->add(network, arithmetic, keys[i], row);
      }
    }
    for (const auto& [row, stored] : found) accept({row}, stored.vectors, {stored.changes});
    progress.advance(std::ssize(part));
    const std::scoped_lock lock(mutex);
    outcome.skipped.insert(outcome.skipped.end(), skipped.begin(), skipped.end());
    outcome.cached += cached;
  });
  std::ranges::sort(outcome.kept);
  return outcome;
}

}  // namespace unseen
