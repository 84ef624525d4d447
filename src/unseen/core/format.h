#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace unseen {

std::string vsformat(fmt::string_view pattern, fmt::format_args args);

/// `fmt::format`. The torch wheel ships fmt's headers without its library, so format.cpp compiles that part once.
template <class... Args>
std::string sformat(fmt::format_string<const Args&...> pattern, const Args&... args) {
  return vsformat(pattern.get(), fmt::make_format_args(args...));
}

/// "12,345"
std::string with_commas(int64_t number);
/// "1 image", "2,500 images", "3 classes"
std::string counted(int64_t number, std::string_view noun);
/// "87.5%"
std::string percent(double fraction, int decimals = 1);
/// "346 MB"
std::string byte_size(double bytes);
/// "4.2 s", "3 min 05 s"
std::string duration(double seconds);

}  // namespace unseen
