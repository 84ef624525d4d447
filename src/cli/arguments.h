#pragma once

#include <string>

#include "unseen/commands/invocation.h"

namespace unseen::cli {

/// The options that concern the command line alone.
struct Presentation {
  bool json = false;
  bool quiet = false;
  bool help = false;
};

/// Sets the invocation's fields from flags and from the config file that they name. Flags win.
Presentation parse_arguments(const Invocation& invocation, Strings arguments);

std::string command_help(const Invocation& invocation);
std::string general_help();

}  // namespace unseen::cli
