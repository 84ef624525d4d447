#pragma once

#include <memory>
#include <string>

#include "unseen/features/pass.h"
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
  bool wants_report = false;  ///< If not, commands skip the work that only a report shows.

  std::unique_ptr<Dataset> dataset(const Inputs& inputs) const {
    return open_dataset(inputs.data, inputs.data_options, runtime.seed);
  }
  std::unique_ptr<Model> model(const Inputs& inputs) const {
    return open_model(inputs.model, inputs.model_options, runtime.progress);
  }
  Features features(const Model& model, const Dataset& data, const PassRequest& request) const {
    return run_pass(model, data, request, pass, runtime);
  }

  /// The centres of the named images, as [images, side, side, 3].
  at::Tensor thumbnails(const Dataset& data, const Strings& names, int64_t side) const;
};

/// Starts a Result with what every command says of its images: how many were found, used and skipped, and why.
Result describe_features(const Features& features);
/// One sentence that names the first few skipped images, with the reasons.
std::string skipped_note(const Catalog& catalog);
/// The table of skipped images, to go last in a report.
Section skipped_section(const Catalog& catalog);

}  // namespace unseen
