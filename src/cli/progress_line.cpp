#include "cli/progress_line.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <memory>

#include "unseen/core/format.h"
#include "unseen/core/text.h"

namespace unseen::cli {
namespace {

std::string describe(const ProgressState& state) {
  const bool bytes = state.unit == "byte";
  const auto amount = [&](int64_t count) { return bytes ? byte_size(static_cast<double>(count)) : with_commas(count); };
  const double rate = static_cast<double>(state.done - state.resumed) / state.seconds;
  std::string text = sformat("{}/{}{}", amount(state.done), amount(state.total), bytes ? "" : " " + state.unit + "s");
  if (rate <= 0) return text;
  text += sformat(", {}/s, ", bytes ? byte_size(rate) : sformat("{:.1f}", rate));
  return text + (state.ended ? duration(state.seconds)
                             : duration(static_cast<double>(state.total - state.done) / rate) + " left");
}

size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

ProgressSink progress_line(std::function<void(const std::string&)> write, bool redraws) {
  constexpr double moment = 0.3;
  const auto next = std::make_shared<double>(moment);
  return [write = std::move(write), redraws, next](const ProgressState& state) {
    if (state.ended) *next = moment;
    if (state.seconds < *next) return;
    if (!state.ended) *next = state.seconds + (redraws ? 0.1 : 10);
    const std::string figures = describe(state);
    if (!redraws) return write(sformat("{}: {}\n", printable(state.task), figures));
    const size_t room = std::max(terminal_width(), figures.size() + 12) - figures.size() - 3;
    write(sformat("\r\033[K{}: {}{}", shortened(state.task, room), figures, state.ended ? "\n" : ""));
  };
}

}  // namespace unseen::cli
