#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "unseen/core/runtime.h"
#include "unseen/features/cache_folder.h"
#include "unseen/features/extractor.h"
#include "unseen/formats/safetensors.h"

namespace unseen {

/// One pass's use of the features that earlier ones kept.
class FeatureCache {
 public:
  /// Null if the model has no digest, or the cache no room at all.
  static std::unique_ptr<FeatureCache> open(const Extractor& wanted, const Runtime& runtime);
  FeatureCache(const Extractor& wanted, const std::string& model_digest);

  /// A sentence on why new features were not kept, if they were not. That never stops a pass.
  const std::string& trouble() const { return trouble_; }

 private:
  friend class Shelf;

  CacheFolder folder_;
  Extractor extractor_;
  size_t wanted_;
  std::string identity_;  ///< All that decides an image's vectors, but for the precision.
  std::set<fs::path> in_use_;
  std::string trouble_;
  std::mutex mutex_;  ///< For those two.
};

/// The cached vectors of one model at one precision, by the digest of each image. Any thread may use it.
class Shelf {
 public:
  struct Row {
    std::vector<at::Tensor> vectors;  ///< One [1, width] tensor per wanted output.
    Strings changes;
  };

  Shelf(FeatureCache& cache, const Arithmetic& arithmetic, const std::string& purpose);
  Shelf(const Shelf&) = delete;
  Shelf& operator=(const Shelf&) = delete;
  /// Writes what is left, so that a pass that fails or is interrupted loses nothing.
  ~Shelf();

  std::optional<Row> find(const std::string& digest);
  /// `vectors` are the wanted outputs, `with_usual_outputs`.
  void add(const Strings& digests, const std::vector<at::Tensor>& vectors, const std::vector<Strings>& changes);

 private:
  using Clock = std::chrono::steady_clock;

  /// One file.
  struct Segment {
    CacheFolder::Entry entry;
    Mapping bytes;
    std::vector<at::Tensor> outputs;
    std::string changes_text;
    std::once_flag checked;
    std::optional<std::vector<Strings>> changes;  ///< Of each row, once the file is known to be sound.
  };
  struct Place {
    Segment* segment;
    int64_t row;
  };
  struct Pending {
    std::string digests;
    std::vector<std::vector<at::Tensor>> columns;
    std::vector<Strings> changes;
    size_t bytes = 0;
  };

  void index(const CacheFolder::Entry& entry, const Mapping& bytes);
  void check(Segment& segment);
  void write(const Pending& rows);

  FeatureCache& cache_;
  std::string precision_;

  std::string name_;
  std::deque<Segment> segments_;
  std::unordered_multimap<std::string, Place> places_;
  std::mutex pending_mutex_;
  Pending pending_;
  Clock::time_point opened_ = Clock::now();
  Clock::time_point written_ = opened_;
};

/// What one file of the cache says of itself.
struct SegmentInfo {
  std::string model;
  Strings images;  ///< Their digests.
};

/// Nothing if the file cannot be read.
std::optional<SegmentInfo> describe_segment(const fs::path& path);

}  // namespace unseen
