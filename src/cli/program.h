#pragma once

#include "unseen/core/text.h"

namespace unseen::cli {

/// The whole `unseen` command, which takes over the process's signals and allocator. Returns the exit status.
int run_program(const Strings& arguments);

}  // namespace unseen::cli
