#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "unseen/data/derived.h"
#include "unseen/data/listing.h"
#include "unseen/features/foreign_features.h"
#include "unseen/features/pass.h"
#include "unseen/models/checkpoint.h"
#include "unseen/models/foreign_model.h"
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
  Field& describe_model(Fields& fields);
};

/// What a front end holds in memory, under the names that the options give in place of paths.
struct LiveObjects {
  std::map<std::string, ForeignNetwork> models;
  std::map<std::string, std::function<Listing(const DataOptions&, const ProgressSink&)>> data;
  std::map<std::string, FeatureArrays> features;
  bool takes_tensors = false;  ///< Whether the front end hands on a Result's tensors, so that they need no file.
};

/// What one command has opened for the others that it runs, under the names that it gives them as MODEL and DATA.
struct Opened {
  std::map<std::string, std::shared_ptr<Model>> models;
  std::map<std::string, SharedData> data;  ///< Each is one split, to which only a Selection still applies.
};

/// What the commands of one run share.
struct Context {
  Runtime runtime;
  PassOptions pass;
  fs::path out;  ///< The folder that the Result will be saved in, if any.
  LiveObjects live;
  Opened opened;
  /// Whether point clouds have been opened, so that messages are to speak of those. Copies share it.
  std::shared_ptr<std::atomic<bool>> has_clouds = std::make_shared<std::atomic<bool>>();

  std::shared_ptr<Dataset> dataset(const Inputs& inputs) const;
  /// The same for one of several data sets that share their options, of which it takes those that apply to it.
  std::shared_ptr<Dataset> further_dataset(const std::string& source, DataOptions options) const;
  Checkpoint checkpoint(const Inputs& inputs) const;
  /// On the run's device.
  std::unique_ptr<NativeModel> load(const Checkpoint& checkpoint, const Surgery& surgery = {}) const;
  /// To be run on that data.
  std::shared_ptr<Model> model(const Inputs& inputs, const Dataset& data) const;
  /// A file of features, or arrays that stand for one.
  Features saved_features(const std::string& name, const std::string& labels = "") const;
  /// Whether that MODEL says for itself how images are prepared for it.
  bool has_recipe(const std::string& model) const;
  Features features(const Model& model, const Dataset& data, const PassRequest& request) const {
    return run_pass(model, data, request, pass, runtime);
  }
};

/// The centres of the named images, as [images, side, side, 3].
at::Tensor thumbnails(const Dataset& data, const Strings& names, int64_t side, const Runtime& runtime);

/// Starts a Result with what every command says of its images: how many were found, used and skipped, and why.
Result describe_features(const Features& features);
/// What an option gives as NAME=DATA, or as DATA alone, which is then named after its last part.
struct NamedSource {
  std::string name;
  std::string source;
  bool is_named = false;
};
NamedSource named_source(const std::string& typed, const std::string& option);

/// Those of the classes that are among the `typed` ones, in whatever letter case.
Strings among(Strings classes, const Strings& typed);
/// A MODEL's name, such that it means the same in any folder.
std::string absolute_if_local(const std::string& name);
/// The last two parts of a path, which is what tells one model or data set from another.
std::string short_path(const std::string& path);
/// The first few skipped images, with the reasons; and a sentence that also counts them.
std::string skipped_reasons(const Catalog& catalog);
std::string skipped_note(const Catalog& catalog);
/// The table of skipped images, to go last in a report.
Section skipped_section(const Catalog& catalog);
/// For a command with several sets: the value, the note and the table of the images that were skipped, with why.
void add_skipped(const std::map<std::string, std::string>& reasons, Result& result);

}  // namespace unseen
