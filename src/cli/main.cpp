#include <cstdlib>

#include "cli/program.h"

// All output is flushed by then, and LibTorch's static destructors would take half as long as its start.
int main(int argc, char** argv) { std::_Exit(unseen::cli::run_program({argv + 1, argv + argc})); }
