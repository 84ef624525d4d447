#pragma once

#include "unseen/commands/context.h"
#include "unseen/detectors/examples.h"

namespace unseen::ood {

/// Some rows of a data set, or of saved features, with one role in a run.
struct Part {
  std::string name;
  SharedData data;
  std::shared_ptr<const Features> saved;  ///< In place of the data.
  Indices rows;
  std::vector<uint64_t> keys;  ///< Of each row's content.

  int64_t size() const { return std::ssize(rows); }
  /// Of all the source's rows.
  const Catalog& catalog() const { return data ? data->catalog() : saved->catalog; }
  /// Those of its own rows.
  Strings classes() const;
  /// Its groups, or without those its rows.
  int64_t units() const;
  /// Moves the rows at the places for which `leaves` holds to a new part.
  Part take(const std::string& new_name, const std::function<bool(int64_t place)>& leaves);
  Part take_classes(const std::string& new_name, const Strings& wanted);
  /// The same for about `count` rows, drawn by name and seed. Each group stays together, or else each set of identical
  /// images. At least `fewest_units` of those go, but never all.
  Part hold_out(const std::string& new_name, int64_t count, uint64_t seed, int64_t fewest_units = 1);
  /// If it has any of those classes, drops the others with a note.
  void keep_known(const Strings& known, Strings& notes);
  /// Drops the rows that `other` has too, with a note; or throws if that is all of them, unless it `may_empty`.
  void drop_copies(const Part& other, Strings& notes, bool may_empty = false);
};

/// Those of the training part, and then those that only the test part has.
Strings classes_of_both(const Part& train, const std::optional<Part>& test);

inline bool is_folder_of_masks(const std::string& name) { return folded(name) == "ground truth"; }

/// What a set is for, which decides the split that is used and whether labels matter. For judging, it is every image.
enum class Role : uint8_t { training, testing, outliers, validation, exposure, judging };

/// Opens the parts of one run and runs the model over them, and keeps what there is to say of both.
class Examiner {
 public:
  /// `reads_features`: every source is a file of features.
  Examiner(const Context& context, DataOptions options, bool reads_features);

  Part open(const std::string& name, const std::string& source, Role role);
  /// The test or validation split beside a training part, if its source has one.
  std::optional<Part> open_test_split(const Part& train);

  /// The precision is checked on that part. Without a pass, images are only screened for those that cannot be read.
  void prepare(const Model& model, const Part& part, const std::optional<PassRequest>& request, PassOptions options);
  /// Without labels. If it `only_screens`, the model is not run.
  Examples examine(const Part& part, bool only_screens = false);

  /// Starts a Result with the notes, the skipped images and the record of the pass.
  Result describe(const std::string& subject) const;
  Section skipped() const { return skipped_section(record_.catalog); }
  const Json& origin() const { return record_.origin; }
  Strings& notes() { return record_.catalog.notes; }
  /// Keeps its notes and its skipped images, under the name of the set.
  void record(const Catalog& catalog, const std::string& set);

 private:
  Features screen(const Dataset& data) const;

  const Context& context_;
  DataOptions options_;
  bool reads_features_;
  const Model* model_ = nullptr;
  std::optional<Pass> pass_;
  Features record_;
  int64_t used_ = 0;
};

/// Throws unless the features were made as those of that origin were, and have those layers at those widths.
void require_alike(const Features& features, const Json& origin, const std::vector<LayerFeatures>& layers);

/// Squares for a gallery; undefined for saved features.
at::Tensor pictures_of(const Examples& set, const Indices& places, const Runtime& runtime);

/// The places of the `most` largest scores, largest first.
Indices most_unusual(const std::vector<double>& scores, int64_t most);

/// Whether the logits of two passes are of one head. CLIP's is made anew for the classes of each.
inline bool has_same_prompts(const Json& origin, const Json& other) {
  return std::ranges::all_of(std::array{"prompts", "prompted_classes"},
                             [&](const char* key) { return origin.value(key, Json()) == other.value(key, Json()); });
}

}  // namespace unseen::ood
