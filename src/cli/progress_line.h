#pragma once

#include "unseen/core/progress.h"

namespace unseen::cli {

/// Shows progress, its rate and the time left on standard error: as one line that is redrawn on a terminal, and as
/// an occasional new line in a log. Tasks that end within a moment are not shown.
ProgressSink progress_line();

}  // namespace unseen::cli
