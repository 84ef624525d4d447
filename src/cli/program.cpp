#include "cli/program.h"

#include <unistd.h>

#include <csignal>
#include <iostream>

#include "cli/allocator.h"
#include "cli/arguments.h"
#include "cli/progress_line.h"
#include "unseen/core/embedded.h"
#include "unseen/core/format.h"
#include "unseen/core/interrupt.h"
#include "unseen/report/render.h"

namespace unseen::cli {
namespace {

/// Settings of the whole process, which is why the library leaves them to its front end.
void prepare_process() {
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int) { stop_requested = true; });
  std::signal(SIGPIPE, SIG_IGN);  // A closed pipe must not stop --out from being written.
  keep_freed_memory();
}

void print(const std::string& text) {
  if (!(std::cout << text << std::flush) && errno != EPIPE) throw system_failure("standard output", "write to it");
}

int answer(const std::string& text) {
  print(text);
  return 0;
}

int run(const Strings& arguments) {
  const std::string& first = arguments.front();
  if (first == "--version") return answer(sformat("unseen {}\n", embedded::version));
  if (contains(Strings{"--help", "-h", "help"}, first)) {
    return answer(arguments.size() > 1 ? command_help(Invocation(arguments[1])) : general_help());
  }
  Invocation invocation(first);
  const Presentation presentation = parse_arguments(invocation, {arguments.begin() + 1, arguments.end()});
  if (presentation.help) return answer(command_help(Invocation(first)));

  prepare_process();
  invocation.join_by_default();
  const Result result =
      invocation.run(presentation.quiet ? ProgressSink()
                                        : progress_line([](const std::string& text) { std::cerr << text; },
                                                        isatty(STDERR_FILENO) != 0));
  // Shown before it is saved, so that a full disk does not lose it.
  const bool styled = isatty(STDOUT_FILENO) != 0 && !environment("NO_COLOR");
  if (invocation.ranks().leads())
    print(presentation.json ? dump_json(result.to_json(), 2) + "\n" : render_terminal(result, styled));
  if (const auto report = invocation.save(result); report && !presentation.quiet) {
    std::cerr << "Report: " << printable(report->string()) << '\n';
  }
  return result.fails ? 2 : 0;
}

int fail(const std::string& cause, const std::string& remedy) {
  std::cerr << sformat("error: {}\n  fix: {}\n", printable(cause), printable(remedy));  // At once, beside other ranks.
  return 1;
}

}  // namespace

int run_program(const Strings& arguments) {
  try {
    if (arguments.empty()) {
      std::cerr << general_help();
      return 1;
    }
    return run(arguments);
  } catch (const Interrupted&) {
    std::cerr << "Interrupted.\n";
    return 128 + SIGINT;
  } catch (const Error& error) {
    return fail(error.what(), error.remedy());
  } catch (const fs::filesystem_error& error) {
    return fail(sformat("{}: {}", error.path1().string(), error.code().message()),
                "check the path and its permissions");
  } catch (const std::exception& error) {
    return fail(split(error.what(), '\n').front(),
                "unless memory ran out, this is a fault in unseen; please report it");
  }
}

}  // namespace unseen::cli
