#pragma once

#include "unseen/core/progress.h"

namespace unseen::cli {

/// Shows a task that takes more than a moment: as one line that is drawn again and again, or as a line now and then.
ProgressSink progress_line(std::function<void(const std::string&)> write, bool redraws);

}  // namespace unseen::cli
