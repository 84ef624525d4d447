#pragma once

#include "unseen/commands/shift/comparison.h"
#include "unseen/metrics/probe.h"

namespace unseen::shift {

/// What one layer makes of a shift. A part is missing if there are too few images for it.
struct LayerShift {
  std::string name;
  std::optional<double> moved;
  std::optional<double> told_apart;
  std::optional<double> clean_probe;
  std::optional<double> shifted_probe;
};

/// A few images of one side, and their features at each layer.
struct Specimens {
  SharedData data;
  Strings names;
  std::vector<at::Tensor> layers;
};

struct Depth {
  std::vector<LayerShift> layers;
  Specimens clean;
  Specimens shifted;

  /// The layer across which the features' movement rises most or, for a `sign` of -1, falls most; "" if none does.
  std::string steepest(double sign) const;
  Json values() const;
};

/// Follows shifts through the layers, on a sample of the images.
class DepthGauge {
 public:
  explicit DepthGauge(Runtime runtime) : runtime_(std::move(runtime)) {}

  Depth measure(const Comparison& comparison);

 private:
  void add_clean_probes(const Comparison& comparison, std::vector<LayerShift>& layers);

  Runtime runtime_;
  // The last probes that were fitted, which serve every corruption.
  SharedRun fitted_run_;
  Indices fitted_rows_;
  std::vector<std::unique_ptr<Probe>> probes_;
};

}  // namespace unseen::shift
