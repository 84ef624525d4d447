#pragma once

#include "unseen/detectors/trained/course.h"

namespace unseen::ood {

/// What `--class-groups` says: a table of each class's group, or "auto".
class ClassGroups {
 public:
  /// Throws unless the table has a group for each of the `classes`, and more than one group.
  ClassGroups(const std::string& typed, const Strings& classes);

  /// The number of the group of each of the course's classes. "auto" clusters their means. A note lists the groups.
  Indices of(const Course& course, Strings& notes) const;

 private:
  std::map<std::string, std::string> table_;  ///< Empty for "auto".
};

}  // namespace unseen::ood
