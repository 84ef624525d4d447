#pragma once

#include <shared_mutex>
#include <unordered_map>

#include "unseen/features/cache.h"

namespace unseen {

/// The vectors that the passes of one run have made, in memory, so that its later passes need not make them again,
/// with or without the cache. Any thread may use it. The models must outlive it.
class FinishedPasses {
 public:
  /// Nothing unless that image has all of those outputs.
  std::optional<Shelf::Row> find(const Extractor& wanted, const Arithmetic& arithmetic,
                                 const std::string& digest) const;
  /// `row` holds the first outputs of `made`. Past a few gigabytes, nothing more is kept.
  void add(const Extractor& made, const Arithmetic& arithmetic, const std::string& digest, const Shelf::Row& row);

 private:
  struct Image {
    NamedTensors vectors;
    Strings changes;
  };

  std::map<const Model*, std::unordered_map<std::string, Image>> images_;
  size_t bytes_ = 0;
  mutable std::shared_mutex mutex_;
};

}  // namespace unseen
