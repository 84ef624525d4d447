#pragma once

#include "unseen/commands/audit/analyses.h"
#include "unseen/metrics/classification.h"

/// Puts the Results of an audit into plain words.
namespace unseen::audit {

/// Commands as the user would type them, for one model and the audit's data.
class Typed {
 public:
  Typed(const Analyses& analyses, const Dossier& dossier) : analyses_(analyses), dossier_(dossier) {}

  std::string operator()(const std::string& command, const Strings& further) const;
  /// The same for a command that classifies, with a probe if the audit did.
  std::string classifying(const std::string& command, Strings further) const;
  std::string evaluate() const { return classifying("evaluate", {"--out", "accuracy/"}); }

 private:
  const Analyses& analyses_;
  const Dossier& dossier_;
};

/// With quotes wherever a shell needs them.
std::string command_line(const Strings& words);
/// The flags for those options, by name.
Strings flags_of(const Json& options);

/// Of the detector that was chosen, on the test images.
Rate auroc_of(const Dossier& dossier);

std::vector<Finding> findings_on_data(const Analyses& analyses);
std::vector<Finding> findings_on(const Dossier& dossier, const Analyses& analyses);

}  // namespace unseen::audit
