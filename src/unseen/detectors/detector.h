#pragma once

#include "unseen/detectors/statistics.h"

/// A detector is two functions: one from training examples to tensors, which are all that is saved of it, and one from
/// those tensors to a score. In formulas, h is the features, z the logits, p their softmax, and lse log-sum-exp.
namespace unseen::ood {

struct Needs {
  bool logits = false;
  bool weights = false;  ///< A linear head, whose weights it uses.
  bool text = false;     ///< A head that CLIP made from the names of the classes.
  bool labels = false;
  bool validation = false;         ///< In-distribution images that are not among the training ones.
  bool outliers = false;           ///< For validation.
  bool learns_validation = false;  ///< It fits those so closely that it must not be judged on the same ones.
  bool bank = false;               ///< It holds every training row.
  bool positive = false;           ///< It presumes features that are never negative, as a ReLU's are.
  bool moments = false;
  bool unit_moments = false;
  bool layers = false;  ///< All of them.
  bool style = false;
  bool gram = false;
  bool images = false;    ///< It runs the network itself.
  bool patches = false;   ///< It compares patches, and reads nothing of a pass.
  bool defects = false;   ///< It serves `anomaly` alone.
  bool exposure = false;  ///< Outliers to train on.
  bool groups = false;    ///< Of classes.
  bool pictures = false;  ///< Images that it can turn back into colours.
  bool square = false;    ///< It turns the network's input by right angles.
};

/// A hyper-parameter. Values of the grid that are not possible are left out.
struct Parameter {
  std::string name;
  double usual = 0;
  std::vector<double> grid;
  double least = 0;
  double most = HUGE_VAL;
  bool is_whole = false;
  bool is_for_training = false;  ///< So it has one value.
};

/// What decides which values are possible.
struct Sizes {
  int64_t rows = 0;
  int64_t width = 0;
  int64_t outputs = 0;
};

using Setting = std::map<std::string, double>;
using Settings = std::vector<Setting>;
using State = NamedTensors;

struct Fitting {
  Reader train;
  Reader validation;
  std::vector<Reader> outliers;
  const Lens& lens;
  const Runtime& runtime;
  const Strings& classes;  ///< The name of each label.
  Settings settings;       ///< The state must serve all of these.
  const State& learned;    ///< What training gave, to which the fit adds.
  const Moments* moments = nullptr;
  mutable Strings notes;

  /// Says which classes have a count of zero, and what was done about it.
  void note_empty(const at::Tensor& counts, const std::string& sentence) const;
};

/// [rows, settings] in fp64, where larger is more unusual. Several threads may call it at once, and a row's score must
/// not depend on the other rows.
using Scorer = std::function<at::Tensor(const Rows&, const Settings&)>;

struct Training;

struct Detector {
  std::string name;
  std::string summary;
  std::string paper;
  Needs needs;
  std::vector<Parameter> (*parameters)(const Sizes&) = nullptr;
  State (*fit)(const Fitting&) = nullptr;
  /// The lens must outlive the scorer.
  Scorer (*scorer)(const State&, const Lens&) = nullptr;
  bool is_variant = false;  ///< Run only if it is asked for.
  /// Fitted in this order: the slow ones first, and last those that would wait for what another computes.
  int turn = 1;
  const Training* training = nullptr;  ///< What comes before the fit; see trained/lesson.h.

  bool takes_one_pass() const { return !needs.images && !needs.gram; }
  /// Whether it scores from the images alone, so that a pass would be wasted.
  bool runs_alone() const { return needs.patches || (training != nullptr && needs.images); }
  bool reads_only_features() const { return !needs.style && !needs.gram && !needs.layers && !needs.images; }
  /// Whether it reads one layer and nothing else, which can then be any layer.
  bool suits_any_layer() const {
    return reads_only_features() && !needs.logits && !needs.weights && training == nullptr;
  }
};

const std::vector<Detector>& detectors();
/// Null if there is none of that name, however it is spelled.
const Detector* find_detector(const std::string& name);

/// Throws now if that many bytes would not fit in the memory of this machine, or of its container.
void require_memory(double bytes, const std::string& where, const std::string& what, const std::string& remedy);

Strings parameter_names(const Detector& detector);

/// The columns that `score` gives for each setting, side by side in fp64.
at::Tensor each(const Settings& settings, const std::function<at::Tensor(const Setting&)>& score);

/// The values of one parameter in all the settings.
std::vector<double> values_of(const Settings& settings, const std::string& name);

/// What a fit has worked out for each value of a parameter, as a table for a State; and the entry for one value.
at::Tensor table_of(const std::vector<double>& values, const std::vector<double>& entries);
double look_up(const at::Tensor& table, double value);

std::vector<Detector> logit_detectors();
std::vector<Detector> shaping_detectors();
std::vector<Detector> gaussian_detectors();
std::vector<Detector> subspace_detectors();
std::vector<Detector> boundary_detectors();
std::vector<Detector> neighbour_detectors();
std::vector<Detector> style_detectors();
std::vector<Detector> trained_detectors();
Detector openmax();
Detector odin();
Detector mdsens();
Detector gram();
Detector rankfeat();
Detector patchcore();

}  // namespace unseen::ood
