#pragma once

#include <string>

#include "unseen/core/runtime.h"
#include "unseen/data/batch.h"
#include "unseen/features/features.h"
#include "unseen/features/finished_passes.h"
#include "unseen/features/precision_check.h"

namespace unseen {

struct PassOptions {
  std::string device = "auto";
  std::string precision = "auto";
  int64_t batch_size = 0;
  bool strict = false;
  bool no_cache = false;
  std::shared_ptr<FinishedPasses> finished;  ///< For passes that serve each other. No option sets it.

  void describe(Fields& fields);
  /// The one that was asked for, or else one that suits the model and its device.
  int64_t batch_for(const ModelInfo& model) const;
};

/// What a pass keeps.
struct PassRequest {
  std::vector<PooledLayer> layers;
  bool logits = false;  ///< If the model has a head.
  /// Run an image again in fp32 if its two largest logits are so close that rounding could have swapped them.
  bool settle_close_calls = false;
  Framing framing;            ///< If not the recipe's own.
  bool is_transient = false;  ///< The weights are about to change, so the features are not worth caching.
  int64_t memory_budget = int64_t{1} << 30;  ///< More bytes of features than this are kept in a temporary file.
};

/// Under `strict`, throws for the first sample that was set aside when the data was listed.
void require_nothing_skipped(const Catalog& catalog, const PassOptions& options);

/// A model that is ready to be run over data sets, at one precision. It must outlive this.
class Pass {
 public:
  /// The precision is checked on that data.
  Pass(const Model& model, const Dataset& data, PassRequest request, PassOptions options, Runtime runtime);

  /// Each thread decodes a batch, runs it and pools it, so that neither images nor activations pile up. Ranks divide
  /// the batches, and each gets all the features. One of many
  /// sets has a `name`, which progress shows and under which its rows are cached apart.
  Features run(const Dataset& data, const std::string& name = "") const;

 private:
  PassRequest request_;
  PassOptions options_;
  Runtime runtime_;
  Extractor extract_;
  std::unique_ptr<FeatureCache> cache_;
  PrecisionChoice choice_;
};

/// Runs the model once over the data.
Features run_pass(const Model& model, const Dataset& data, const PassRequest& request, const PassOptions& options,
                  const Runtime& runtime);

}  // namespace unseen
