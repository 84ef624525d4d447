#pragma once

#include "unseen/commands/audit/samples.h"

namespace unseen::audit {

/// The Results for one model.
struct Dossier {
  std::string model;
  std::string title;  ///< Its name, as short as tells it from the others.
  ModelOptions options;
  std::string why_probe;  ///< Empty if its own head classifies.

  /// Under "accuracy", "layers", "cut", "detectors", "threshold", "shifts" and "corruptions".
  std::map<std::string, Result> results;
  std::map<std::string, std::string> left_out;  ///< Why an analysis does not apply.

  bool has(const std::string& analysis) const { return results.contains(analysis); }
  const Json& operator[](const std::string& analysis) const { return results.at(analysis).values; }
};

/// Runs the other commands on an audit's samples. They share their models, their images and their passes.
class Analyses {
 public:
  /// Opens the images and the models.
  Analyses(const AuditOptions& asked, Context context);

  /// Copies, within the test images and of training images, are then left out of the tests.
  void find_copies(int64_t count);
  /// Draws the samples of the analyses that follow. The sizes come down to what there is, but that for
  /// training may grow to hold every class.
  void draw(Sizes& sizes);
  /// All but the corruptions.
  void examine(Dossier& dossier);
  void corrupt(int64_t images, int64_t levels);

  bool needs_probe() const;
  const Context& context() const { return context_; }
  const Model& model(const Dossier& dossier) const { return *context_.opened.models.at(dossier.model); }
  /// Once it is drawn: "test", "train", "layers", or "shifted NAME".
  const Catalog& sample(const std::string& name) const { return context_.opened.data.at("<" + name + ">")->catalog(); }

  const AuditOptions& options;
  Pools pools;
  std::vector<Dossier> dossiers;
  std::optional<Result> copies;  ///< Unless the images are normalised tensors.
  Strings held_out;              ///< The classes that stand in for outliers.

 private:
  /// Returns the name under which the commands find it.
  std::string open(const std::string& name, SharedData data);
  /// The options that name the model, its test images and, if a probe classifies, those that it is fitted to.
  Json inputs_of(const Dossier& dossier, const std::string& data, bool classifies = false) const;
  void run_the_rest(const Dossier& dossier);
  void find_layer(Dossier& dossier);
  void find_detector(Dossier& dossier);

  Context context_;
};

/// From the values of `layers`, the shallowest that is statistically tied with the best and scores nearly as well.
const Json& sufficient_layer(const Json& scores);

/// The severities that an audit runs, if it runs that many.
Strings severities_of(int64_t levels);

}  // namespace unseen::audit
