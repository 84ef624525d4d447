#pragma once

#include <array>
#include <string>
#include <string_view>

#include "unseen/core/text.h"

namespace unseen {

/// Text made safe for HTML and SVG, inside an element or a double-quoted attribute.
inline std::string escaped(std::string_view text) {
  std::string safe = replaced(printable(text), "&", "&amp;");
  return replaced(replaced(replaced(safe, "<", "&lt;"), ">", "&gt;"), "\"", "&quot;");
}

/// The colours of series and classes. The first six stay apart under the common kinds of colour blindness.
constexpr std::array<std::string_view, 10> palette = {"#2563eb", "#e8830c", "#0d9467", "#c2378f", "#54b9e8",
                                                      "#1f2a44", "#d92d20", "#8a5cf0", "#a3a811", "#8c6239"};

}  // namespace unseen
