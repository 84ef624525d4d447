#pragma once

#include <cmath>

#include "unseen/core/format.h"
#include "unseen/report/markup.h"
#include "unseen/report/result.h"

/// What the charts are drawn with.
namespace unseen::drawing {

constexpr std::string_view ink = "#1b2333";
constexpr std::string_view muted = "#667085";
constexpr std::string_view faint = "#e6e9f0";

struct Type {
  double size = 11;
  std::string_view colour = muted;
  std::string_view anchor = "start";
  int weight = 400;
  int angle = 0;
};

/// Styles are attributes rather than CSS, which drawing programs and LaTeX converters read more reliably.
class Drawing {
 public:
  void add(const std::string& element) { body_ += element; }

  void text(double x, double y, std::string_view content, const Type& type = {}) {
    add(sformat(
        R"svg(<text transform="translate({:.1f} {:.1f}) rotate({})" font-size="{}" font-weight="{}" fill="{}" text-anchor="{}">{}</text>)svg",
        x, y, type.angle, type.size, type.weight, type.colour, type.anchor, escaped(content)));
  }

  void rule(double left, double right, double y, std::string_view colour, std::string_view dashes = "none") {
    add(sformat(R"(<path d="M{:.1f} {:.1f}H{:.1f}" stroke="{}" stroke-dasharray="{}"/>)", left, y, right, colour,
                dashes));
  }

  /// Colour keys from (left, y) on, wrapped at `right`. Returns the y of the last line.
  double legend(const Strings& names, double left, double right, double y) {
    double x = left;
    for (size_t i = 0; i < names.size(); ++i) {
      const std::string name = shortened(names[i], 28);
      const double width = 28 + 6.3 * static_cast<double>(display_width(name));
      if (x + width > right && x > left) {
        x = left;
        y += 18;
      }
      add(sformat(R"(<circle cx="{:.1f}" cy="{:.1f}" r="4.5" fill="{}"/>)", x + 5, y - 4, palette[i % palette.size()]));
      text(x + 14, y, name, {.colour = ink});
      x += width;
    }
    return y;
  }

  std::string document(double width, double height, const std::string& title) const {
    return sformat(
        R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {0:.0f} {1:.0f}" width="{0:.0f}" height="{1:.0f}" role="img" )"
        R"(aria-label="{2}" font-family="Inter, Helvetica, Arial, sans-serif"><rect width="100%" height="100%" fill="#fff"/>{3}</svg>)",
        width, height, escaped(title), body_);
  }

 private:
  std::string body_;
};

/// A range with round ends that covers some values.
struct Axis {
  explicit Axis(const std::vector<double>& values) {
    const auto [least, most] = std::ranges::minmax(values);
    for (size_t i = 0; (most - least) / step > 6; ++i) step *= std::array{2.0, 2.5, 2.0}[i % 3];
    low = std::floor(least / step + 1e-9) * step;
    steps = std::max(1, static_cast<int>(std::ceil((most - low) / step - 1e-9)));
  }

  double share(double value) const { return (value - low) / (steps * step); }
  double tick(int i) const { return low + i * step; }
  std::string label(int i) const {
    return step > 1e5 ? sformat("{:.2g}", tick(i)) : sformat("{:.{}f}", tick(i), step < 0.09 ? 2 : step < 0.9 ? 1 : 0);
  }

  double low = 0;
  double step = 0.01;
  int steps = 1;
};

inline Interval band_of(const Cell& point) { return point.interval.value_or(Interval{point.value, point.value}); }

}  // namespace unseen::drawing
