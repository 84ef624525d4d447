#pragma once

#include <memory>
#include <string>

#include "unseen/features/pass.h"
#include "unseen/models/checkpoint.h"
#include "unseen/report/result.h"

namespace unseen {

/// MODEL and DATA, and how to read them.
struct Inputs {
  std::string model;
  std::string data;
  ModelOptions model_options;
  DataOptions data_options;

  /// Unless `required`, the command checks for itself that it has what it needs.
  void describe(Fields& fields, bool required = true);
};

/// What the commands of one run share.
struct Context {
  Runtime runtime;
  PassOptions pass;
  fs::path out;  ///< The folder that the Result will be saved in, if any.

  /// If not, commands skip the work that only a report shows.
  bool wants_report() const { return !out.empty(); }

  std::unique_ptr<Dataset> dataset(const Inputs& inputs) const {
    return open_dataset(inputs.data, inputs.data_options, runtime.seed);
  }
  Checkpoint checkpoint(const Inputs& inputs) const { return {inputs.model, inputs.model_options, runtime.progress}; }
  /// On the run's device.
  std::unique_ptr<NativeModel> load(const Checkpoint& checkpoint, const Surgery& surgery = {}) const;
  std::unique_ptr<Model> model(const Inputs& inputs) const { return load(checkpoint(inputs)); }
  Features features(const Model& model, const Dataset& data, const PassRequest& request) const {
    return run_pass(model, data, request, pass, runtime);
  }

  /// The centres of the named images, as [images, side, side, 3].
  at::Tensor thumbnails(const Dataset& data, const Strings& names, int64_t side) const;
};

/// Starts a Result with what every command says of its images: how many were found, used and skipped, and why.
Result describe_features(const Features& features);
/// The last two parts of a path, which is what tells one model or data set from another.
std::string short_path(const std::string& path);
/// The first few skipped images, with the reasons; and a sentence that also counts them.
std::string skipped_reasons(const Catalog& catalog);
std::string skipped_note(const Catalog& catalog);
/// The table of skipped images, to go last in a report.
Section skipped_section(const Catalog& catalog);

}  // namespace unseen
