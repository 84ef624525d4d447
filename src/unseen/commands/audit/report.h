#pragma once

#include "unseen/commands/audit/analyses.h"

namespace unseen::audit {

/// What was audited, and the findings on the data.
Result start_report(const Analyses& analyses);

/// Adds the table of several models, and the finding that says which is best.
void add_side_by_side(const Analyses& analyses, Result& result);

/// Adds each model's findings, the most pressing first, and the parts of the Results that bear them out.
void finish_report(Analyses& analyses, Result& result);

}  // namespace unseen::audit
