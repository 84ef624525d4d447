#include "unseen/features/cache.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/from_blob.h>
#include <torch/headeronly/version.h>

#include "unseen/core/digest.h"
#include "unseen/core/embedded.h"
#include "unseen/core/format.h"

namespace unseen {
namespace {

constexpr size_t digest_length = 64;
constexpr size_t largest_segment = 16 << 20;

/// Of the image in each row.
Strings digests_in(const Safetensors& file, const fs::path& path) {
  if (!file.tensors.contains("digests")) throw damaged_file(path);
  Strings digests;
  for (std::string_view rest = bytes_of(file.tensors.at("digests")); rest.size() >= digest_length;
       rest.remove_prefix(digest_length))
    digests.emplace_back(rest.substr(0, digest_length));
  return digests;
}

}  // namespace

std::unique_ptr<FeatureCache> FeatureCache::open(const Extractor& wanted, const Runtime& runtime) {
  const std::string digest = CacheFolder().limit() > 0 ? wanted.model->digest(runtime) : "";
  return digest.empty() ? nullptr : std::make_unique<FeatureCache>(wanted, digest);
}

FeatureCache::FeatureCache(const Extractor& wanted, const std::string& model_digest)
    : extractor_(with_usual_outputs(wanted)), wanted_(wanted.outputs.size()) {
  const ModelInfo& model = wanted.model->info();
  const Recipe& recipe = model.recipe;
  identity_ = dump_json({model_digest, recipe.describe(), recipe.rounds_crop, recipe.rescale, recipe.input.height,
                         recipe.input.width, model.device.str(), embedded::source_digest, TORCH_VERSION});
}

Shelf::Shelf(FeatureCache& cache, const Arithmetic& arithmetic, const std::string& purpose)
    : cache_(cache), precision_(arithmetic.name()), name_(sha256(cache.identity_ + arithmetic.key() + purpose)) {
  for (const CacheFolder::Entry& entry : cache_.folder_.entries()) {
    if (entry.shelf != name_) continue;
    Mapping bytes;
    try {
      bytes = map_file(entry.path);
      index(entry, bytes);
    } catch (const Error&) {
      std::error_code gone;
      if (std::cmp_equal(bytes.size, entry.bytes)) fs::remove(entry.path, gone);  // It was read, and is damaged.
    }
  }
}

Shelf::~Shelf() { write(pending_); }

void Shelf::index(const CacheFolder::Entry& entry, const Mapping& bytes) {
  Safetensors file = read_safetensors(bytes, entry.path);
  std::vector<at::Tensor> outputs;
  for (const PooledLayer& output : std::span(cache_.extractor_.outputs).first(cache_.wanted_)) {
    if (!file.tensors.contains(output.key())) return;
    outputs.push_back(file.tensors[output.key()]);
  }
  const Strings digests = digests_in(file, entry.path);
  Segment& segment = segments_.emplace_back();
  segment.entry = entry;
  segment.bytes = bytes;
  segment.outputs = outputs;
  segment.changes_text = file.metadata["changes"];
  for (int64_t row = 0; row < std::ssize(digests); ++row) places_.emplace(digests[row], Place{&segment, row});
}

void Shelf::check(Segment& segment) {
  const fs::path& path = segment.entry.path;
  std::error_code ignored;
  if (sha256(segment.bytes.view()) != segment.entry.digest) {
    fs::remove(path, ignored);
    return;
  }
  segment.changes = Json::parse(segment.changes_text).get<std::vector<Strings>>();
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  const std::scoped_lock lock(cache_.mutex_);
  cache_.in_use_.insert(path);
}

std::optional<Shelf::Row> Shelf::find(const std::string& digest) {
  for (auto [match, end] = places_.equal_range(digest); match != end; ++match) {
    Segment& segment = *match->second.segment;
    std::call_once(segment.checked, [&] { check(segment); });
    if (!segment.changes) continue;
    Row row = {.changes = segment.changes->at(match->second.row)};
    for (const at::Tensor& output : segment.outputs) row.vectors.push_back(output.narrow(0, match->second.row, 1));
    return row;
  }
  return std::nullopt;
}

void Shelf::add(const Strings& digests, const std::vector<at::Tensor>& vectors, const std::vector<Strings>& changes) {
  Pending full;
  {
    const std::scoped_lock lock(pending_mutex_);
    pending_.digests += joined(digests, "");
    pending_.changes.insert(pending_.changes.end(), changes.begin(), changes.end());
    pending_.columns.resize(vectors.size());
    for (size_t i = 0; i < vectors.size(); ++i) {
      pending_.columns[i].push_back(vectors[i]);
      pending_.bytes += vectors[i].nbytes();
    }
    // A killed pass loses at most a tenth of its work, and a long one makes few files.
    const Clock::duration patience = std::max<Clock::duration>(std::chrono::seconds(1), (written_ - opened_) / 10);
    const size_t largest = std::min<size_t>(largest_segment, cache_.folder_.limit() / 8);
    if (pending_.bytes < largest && Clock::now() - written_ < patience) return;
    written_ = Clock::now();
    full = std::exchange(pending_, {});
  }
  write(full);
}

void Shelf::write(const Pending& rows) {
  const std::scoped_lock lock(cache_.mutex_);
  if (rows.changes.empty() || !cache_.trouble_.empty()) return;
  const auto give_up = [&](const std::string& cause, const std::string& remedy) {
    cache_.trouble_ = sformat("Not all of these features were kept in the cache: {}. To keep them, {}.", cause, remedy);
  };
  try {
    cache_.extractor_.model->info().require_unchanged();
    Safetensors file;
    file.metadata = {{"format", "unseen.cache"},
                     {"format_version", "1"},
                     {"model", cache_.extractor_.model->info().name},
                     {"precision", precision_},
                     {"changes", dump_json(rows.changes)}};
    file.tensors["digests"] = at::from_blob(const_cast<char*>(rows.digests.data()),
                                            {std::ssize(rows.changes), int64_t{digest_length}}, at::kByte);
    for (size_t i = 0; i < rows.columns.size(); ++i)
      file.tensors[cache_.extractor_.outputs[i].key()] = at::cat(rows.columns[i]);
    cache_.in_use_.insert(cache_.folder_.add(name_, safetensors_bytes(file), cache_.in_use_));
  } catch (const Error& error) {
    give_up(error.what(), error.remedy());
  } catch (const std::exception& error) {
    give_up(error.what(), "set UNSEEN_CACHE_DIR to another folder");
  }
}

std::optional<SegmentInfo> describe_segment(const fs::path& path) {
  try {
    Safetensors file = read_safetensors(path);
    return SegmentInfo{file.metadata["model"], digests_in(file, path)};
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace unseen
