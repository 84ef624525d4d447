#pragma once

#include <string>
#include <vector>

#include "unseen/core/files.h"
#include "unseen/core/json.h"
#include "unseen/core/tensor.h"
#include "unseen/core/text.h"

namespace unseen {

/// A study's file: every model is run on every data set with every seed.
struct StudyPlan {
  struct Entry {
    std::string name;
    std::string folder;  ///< The name, made safe.
    Json options;        ///< Of `unseen finetune`.
    int64_t number = 0;  ///< Its place in the file, from 1.
  };

  /// Relative paths start from `root`.
  StudyPlan(const fs::path& file, const fs::path& root);

  /// The `named` entries, or all if none is named.
  static std::vector<Entry> chosen(const std::vector<Entry>& entries, const Strings& named, const std::string& option);

  /// A model's own options win over the data set's, and those over the common ones. A model that is not
  /// trained is scored on the same images as any that is.
  Json options_for(const Entry& data, const Entry& model) const;

  Json common;
  std::vector<Entry> models;
  std::vector<Entry> data_sets;
  Indices seeds;
};

/// Distinct whole numbers of at least 0. `where` is for messages.
Indices parse_seeds(const Strings& typed, const std::string& where);

}  // namespace unseen
