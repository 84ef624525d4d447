#pragma once

#include <string>
#include <vector>

#include "unseen/data/catalog.h"

namespace unseen {

/// What one output of a classifier stands for. Either part may be unknown, and then is empty.
struct HeadClass {
  std::string name;  ///< May list synonyms: "tench, Tinca tinca".
  std::string wordnet_id;
};

using HeadClasses = std::vector<HeadClass>;

/// The 1,000 classes of ImageNet-1k, in the order of a standard head.
HeadClasses imagenet_classes();

/// Classes from a checkpoint's label names. They gain WordNet ids if the names are ImageNet's, and names if they are
/// ids. Placeholders such as "LABEL_3" are no names.
HeadClasses head_classes(const Strings& labels);

/// What `head_classes` reads back as the same classes.
Strings labels_of(const HeadClasses& classes);

/// A short name for an output: its first synonym, or its number.
std::string short_name(const HeadClasses& head, int64_t output);

struct ClassMatch {
  int64_t output = 0;
  std::string by;  ///< "name", "WordNet id" or "number".
};

/// The output for each class of the data, never by position. Throws if any class fits no output, or several.
std::vector<ClassMatch> match_classes(const Catalog& data, const HeadClasses& head);

/// The same for each class that fits exactly one output, and nothing for the others.
std::vector<std::optional<ClassMatch>> find_matches(const Catalog& data, const HeadClasses& head);

}  // namespace unseen
