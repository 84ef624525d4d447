#include "unseen/report/drawing.h"
#include "unseen/report/render.h"

namespace unseen {
namespace {

using namespace drawing;

/// One axis: round percentages, placed by the chart's warp.
struct RateAxis {
  RateAxis(const std::vector<double>& rates, const std::function<double(double)>& warp, double from, double to)
      : warp(warp), from(from), to(to) {
    const auto [least, most] = std::ranges::minmax(rates);
    const double margin = std::max(0.06 * (warp(most) - warp(least)), 0.005);
    low = warp(least) - margin;
    high = warp(most) + margin;
    constexpr double closest = 34;
    for (const int step : {100, 50, 10, 5, 1}) {  // In tenths of a point, the roundest first.
      if (ticks.size() >= 4) break;
      for (int tenths = 0; tenths <= 1000; tenths += step) {
        const double rate = tenths / 1000.0;
        const auto is_near = [&](double tick) { return std::abs(place(tick) - place(rate)) < closest; };
        if (warp(rate) >= low && warp(rate) <= high && std::ranges::none_of(ticks, is_near)) ticks.push_back(rate);
      }
    }
  }

  /// What lies far outside the axis is drawn less far out.
  double place(double rate) const {
    return std::lerp(from, to, std::clamp((warp(rate) - low) / (high - low), -20.0, 20.0));
  }

  std::function<double(double)> warp;
  double from;
  double to;
  double low = 0;
  double high = 0;
  std::vector<double> ticks;
};

}  // namespace

std::string render_svg(const PointChart& chart) {
  constexpr double width = 400;
  constexpr double left = 54;
  constexpr double right = width - 16;
  constexpr double top = 38;
  constexpr double bottom = 350;
  std::vector<double> xs;
  std::vector<double> ys;
  for (const PointChart::Point& point : chart.points) {
    xs.push_back(point.x.value);
    ys.push_back(point.y.value);
  }
  const Interval diagonal = {std::ranges::min(xs), std::ranges::max(xs)};
  ys.insert(ys.end(), {diagonal.low, diagonal.high});
  const RateAxis across(xs, chart.warp, left, right);
  const RateAxis up(ys, chart.warp, bottom, top);
  const auto at = [&](double x, double y) { return sformat("{:.1f},{:.1f} ", across.place(x), up.place(y)); };

  Drawing svg;
  svg.text(8, 20, chart.title, {.size = 14, .colour = ink, .weight = 600});
  for (const double tick : up.ticks) {
    svg.rule(left, right, up.place(tick), faint);
    svg.text(left - 6, up.place(tick) + 4, sformat("{:.3g}%", 100 * tick), {.anchor = "end"});
  }
  for (const double tick : across.ticks) {
    svg.add(sformat(R"(<path d="M{:.1f} {}V{}" stroke="{}"/>)", across.place(tick), top, bottom, faint));
    svg.text(across.place(tick), bottom + 16, sformat("{:.3g}%", 100 * tick), {.anchor = "middle"});
  }
  svg.text((left + right) / 2, bottom + 36, shortened(chart.x_title, 56), {.anchor = "middle"});
  svg.text(14, (top + bottom) / 2, shortened(chart.y_title, 52), {.anchor = "middle", .angle = -90});

  // An inner drawing cuts off what passes its edges.
  svg.add(sformat(R"(<svg x="{0}" y="{1}" width="{2}" height="{3}" viewBox="{0} {1} {2} {3}">)", left, top,
                  right - left, bottom - top));
  svg.add(sformat(R"(<polyline points="{}{}" stroke="{}" stroke-dasharray="4 4"/>)", at(diagonal.low, diagonal.low),
                  at(diagonal.high, diagonal.high), muted));
  const bool is_crowded = chart.points.size() > 200;
  for (const auto& [label, x, y, kind] : chart.points) {
    const std::string_view colour = palette[2 * kind % palette.size()];
    if (!is_crowded) {
      svg.add(sformat(R"(<path d="M{}L{}M{}L{}" stroke="{}" stroke-opacity="0.4"/>)", at(band_of(x).low, y.value),
                      at(band_of(x).high, y.value), at(x.value, band_of(y).low), at(x.value, band_of(y).high), colour));
    }
    svg.add(sformat(
        R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}" fill="{}" fill-opacity="{}"><title>{}: {} to {}</title></circle>)",
        across.place(x.value), up.place(y.value), is_crowded ? 2 : 3.5, colour, is_crowded ? 0.4 : 0.9, escaped(label),
        percent(x.value), percent(y.value)));
  }
  std::string line;
  std::string band;
  for (size_t i = 0; i < chart.line.x.size(); ++i) {
    const Cell& point = chart.line.points[i];
    line += at(chart.line.x[i], point.value);
    band.insert(0, at(chart.line.x[i], band_of(point).low)).append(at(chart.line.x[i], band_of(point).high));
  }
  svg.add(sformat(R"(<g pointer-events="none"><polygon points="{0}" fill="{2}" fill-opacity="0.22"/>)"
                  R"(<polyline points="{1}" fill="none" stroke="{2}" stroke-width="1.6"/></g></svg>)",
                  band, line, palette[1]));
  Strings keys = {chart.kinds.front(), chart.line.name};
  keys.insert(keys.end(), chart.kinds.begin() + 1, chart.kinds.end());
  if (line.empty()) keys.resize(1);
  return svg.document(width, svg.legend(keys, 8, width, bottom + 58) + 10, chart.title);
}

}  // namespace unseen
