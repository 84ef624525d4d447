#pragma once

#include "unseen/commands/context.h"

namespace unseen::audit {

/// How many images each part of an audit takes, at most. 0 is not yet decided.
struct Sizes {
  int64_t test = 0;
  int64_t train = 0;
  int64_t layers = 0;
  int64_t shifted = 0;
  int64_t compared = 0;  ///< Of each split, in the search for copies.
  int64_t corrupted = 0;
  int64_t severities = 0;  ///< Of each corruption.

  /// From the value of --sizes.
  static Sizes parse(const Strings& typed);
  static Sizes usual() { return {2000, 2000, 1000, 2000, 20'000, 100, 1}; }

  /// Decides those that are still open.
  void fill_from(Sizes other);
  Json values() const;
  /// As --sizes takes them.
  Strings typed() const;
  void describe(Fields& fields);
};

struct AuditOptions {
  Inputs inputs;
  std::string train;
  Strings shifted;
  std::string outliers;
  std::string head = "auto";
  std::string budget;
  Strings sizes;
  std::string baseline;

  void describe(Fields& fields);

  /// MODEL may list several.
  Strings models() const;
  /// Of the budget; 0 if there is none.
  double seconds() const;
};

}  // namespace unseen::audit
