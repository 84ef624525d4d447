#pragma once

#include <optional>
#include <string>
#include <vector>

#include "unseen/core/error.h"
#include "unseen/core/options.h"
#include "unseen/core/ranks.h"
#include "unseen/core/tensor.h"
#include "unseen/core/text.h"

namespace unseen {

/// A sample that was found but could not be used.
struct Skipped {
  std::string name;
  std::string reason;
  std::string remedy;

  /// What `--strict` makes of it.
  Error refusal() const { return {name, reason, remedy + "; without --strict it is skipped"}; }
  /// For a data set of which nothing is left.
  Error as_last_of(const std::string& source) const {
    return {source, "none of its images can be used; " + name + ": " + reason, remedy};
  }
};

inline void to_json(Json& json, const Skipped& skipped) { json = {{"path", skipped.name}, {"reason", skipped.reason}}; }

/// Those of every rank, in order.
std::vector<Skipped> skipped_by_all(const std::vector<Skipped>& own, const Ranks& ranks);

constexpr int64_t no_label = -1;

/// Images that the user's own code has resized and normalised, and that go to the network as they are.
struct ReadyInputs {
  Indices shape;               ///< [height, width, channels]
  bool has_negatives = false;  ///< In a sample of them. If not, they may never have been normalised.
};

/// What is known of a data set without decoding it: one row per sample, sorted by name.
struct Catalog {
  std::string source;  ///< The folder or file, as the user gave it.
  std::string split;   ///< Which of its splits, if it has any.
  Strings names;
  Indices labels;   ///< Positions in `classes`; all `no_label` if the data has no labels.
  Indices groups;   ///< Rows with one number (a patient, a video) stay together in every split. Empty if not given.
  Strings splits;   ///< The split of each row, or "". Empty for saved features.
  Strings classes;  ///< Those with at least one row.
  /// If the source numbers its classes 0, 1, 2, ... or 1, 2, 3, ..., how many it has, before any are selected.
  int64_t serial_classes = 0;
  bool classes_are_folders = false;
  std::optional<ReadyInputs> inputs;
  bool holds_clouds = false;  ///< In place of images.
  std::vector<Skipped> skipped;
  Strings notes;  ///< Sentences on how the data was read.

  int64_t size() const { return std::ssize(names); }
  /// Of a name that is among them.
  int64_t row_of(const std::string& name) const { return std::ranges::lower_bound(names, name) - names.begin(); }
  /// Those rows alone. Classes that lose all their rows are dropped, and the rest renumbered.
  Catalog subset(const Indices& rows) const;
  /// With those samples among the skipped ones; `rows` become the others. Throws if none is left.
  Catalog without(const std::vector<Skipped>& faults, Indices& rows) const;
  /// Throws unless all ranks have these names and labels.
  void require_same_in(const Ranks& ranks) const;
  std::vector<Indices> rows_by_class() const;
  /// The positions of the classes that the user named in `option`; letter case may differ.
  Indices find_classes(const Strings& typed, const std::string& option) const;
  /// Throws, saying how to supply labels, if there are none.
  void require_labels() const;
};

/// The part of a data set that a command works on.
struct Selection {
  Strings classes;
  int64_t per_class = 0;

  void describe(Fields& fields);
  /// A row's chance of being drawn depends on its name and the seed, so a larger `per_class` keeps the same rows.
  Indices rows(const Catalog& catalog, uint64_t seed) const;
};

}  // namespace unseen
