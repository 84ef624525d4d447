#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "unseen/core/json.h"
#include "unseen/models/native_model.h"

namespace unseen {

/// What a training run has done so far.
struct Journal {
  std::vector<double> losses;                  ///< One for each step,
  std::vector<double> seconds;                 ///< as are these.
  Json history = Json::array();                ///< One entry for each measurement.
  std::map<std::string, std::string> skipped;  ///< The samples that could not be read, and why.
  Json facts = Json::object();                 ///< Whatever else the command wants kept.
  bool finished = false;

  int64_t step() const { return std::ssize(losses); }
  /// The median, of at least one step.
  double seconds_per_step() const;
};

/// The folder of one training run: its checkpoints, and the file from which it resumes (docs/formats.md). Of several
/// ranks, only the leader reads or writes it.
class RunFolder {
 public:
  /// `settings` are all that decides the outcome. Throws if the folder is in use, or holds a run with other settings
  /// or checkpoints that no run wrote. With an empty path, nothing is stored.
  RunFolder(fs::path folder, const Json& settings, Ranks ranks = {});
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  ~RunFolder();

  bool is_transient() const { return folder_.empty(); }
  /// As it was last saved.
  const Journal& journal() const { return journal_; }
  /// Writes the saved tensors over these, unless no step has been saved.
  void restore(const NamedTensors& tensors) const;
  void save(const Journal& journal, const NamedTensors& tensors);
  /// As one of the two below.
  void save_model(const NativeModel& model, const fs::path& folder) const;

  fs::path last_model() const { return folder_ / "model"; }
  fs::path best_model() const { return folder_ / "best"; }

 private:
  fs::path state_file() const { return folder_ / "training.safetensors"; }
  bool writes() const { return ranks_.leads() && !is_transient(); }
  void lock_and_open();
  void open();

  fs::path folder_;
  Json settings_;
  Ranks ranks_;
  Journal journal_;
  int lock_ = -1;
};

}  // namespace unseen
