#define FMT_HEADER_ONLY
#include "unseen/core/format.h"

#include <cmath>

namespace unseen {

std::string vsformat(fmt::string_view pattern, fmt::format_args args) { return fmt::vformat(pattern, args); }

std::string with_commas(int64_t number) {
  if (number > -1000 && number < 1000) return std::to_string(number);
  return sformat("{},{:03}", with_commas(number / 1000), std::abs(number % 1000));
}

std::string counted(int64_t number, std::string_view noun) {
  const char* plural = noun.ends_with('s') ? "es" : "s";
  return sformat("{} {}{}", with_commas(number), noun, number == 1 ? "" : plural);
}

std::string percent(double fraction, int decimals) { return sformat("{:.{}f}%", 100 * fraction, decimals); }

std::string byte_size(double bytes) {
  if (bytes >= 1e9) return sformat("{:.1f} GB", bytes / 1e9);
  if (bytes >= 1e6) return sformat("{:.0f} MB", bytes / 1e6);
  return bytes >= 1e3 ? sformat("{:.0f} kB", bytes / 1e3) : sformat("{:.0f} B", bytes);
}

std::string duration(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole >= 3600) return sformat("{} h {:02} min", whole / 3600, whole / 60 % 60);
  if (whole >= 60) return sformat("{} min {:02} s", whole / 60, whole % 60);
  return sformat("{:.{}f} s", seconds, whole < 10 ? 1 : 0);
}

}  // namespace unseen
