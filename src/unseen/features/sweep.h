#pragma once

#include <functional>
#include <map>
#include <string>

#include "unseen/data/batch.h"
#include "unseen/features/finished_passes.h"

namespace unseen {

/// Gets the vectors of some rows of the data: from the cache if they are there, and otherwise from the network.
struct Sweep {
  const Extractor& extract;
  const Dataset& data;
  const Runtime& runtime;
  FeatureCache* cache = nullptr;
  int64_t batch_size = 1;
  bool strict = false;
  Framing framing;
  std::string task;  ///< Progress is shown under this name, if there is one.
  /// Rows are cached apart by this, so that the precision check's never stand in for a pass's.
  std::string purpose = "pass";
  FinishedPasses* finished = nullptr;  ///< Asked before the cache.

  struct Outcome {
    Indices kept;
    std::vector<Skipped> skipped;
    std::map<std::string, int64_t> changes;  ///< How many images had each.
    int64_t cached = 0;
  };

  /// Takes one [rows, width] tensor per output. It is called from several threads at once.
  using Keep = std::function<void(const Indices& rows, const std::vector<at::Tensor>& vectors)>;

  Outcome operator()(const Indices& rows, const Arithmetic& arithmetic, const Keep& keep) const;
};

}  // namespace unseen
