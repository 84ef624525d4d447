#pragma once

#include "unseen/detectors/detector.h"
#include "unseen/models/checkpoint.h"

namespace unseen::ood {

/// Starts the names of the model's own weights in a State.
constexpr std::string_view network_prefix = "network/";

/// The copy of the user's model that one detector trains, and scores with.
class Pupil {
 public:
  Pupil(const Checkpoint& checkpoint, c10::Device device);

  NativeModel& model() const { return *model_; }
  /// Of its usual layers, with no head.
  const Lens& lens() const { return lens_; }

  /// Ends its training, and adds the weights that were trained to the state.
  void store(State& state) const;
  /// Takes any such weights from a state, which was read from that folder.
  void restore(const State& state, const fs::path& folder) const;

 private:
  std::unique_ptr<NativeModel> model_;
  Lens lens_;
};

}  // namespace unseen::ood
