#include <cmath>

#include "unseen/report/drawing.h"
#include "unseen/report/render.h"

namespace unseen {
namespace {

using namespace drawing;

/// At most `most` characters. Of a dotted name, such as a layer's, it is the end that tells it from others.
std::string fitted(std::string name, size_t most) {
  while (display_width(name) > most && contains(name, '.') && !contains(name, ' ')) name.erase(0, name.find('.') + 1);
  return shortened(name, most);
}

/// Where a line chart's values go on the page.
struct Plot {
  static constexpr double width = 360;
  static constexpr double height = 290;
  static constexpr double left = 40;
  static constexpr double right = width - 16;
  static constexpr double top = 40;
  static constexpr double bottom = height - 42;

  static std::vector<double> heights(const LineChart& chart) {
    std::vector<double> values;
    for (const Series& series : chart.series) {
      if (series.chance) values.push_back(*series.chance);
      for (const Cell& point : series.points) {
        if (!point.value.is_null()) values.insert(values.end(), {band_of(point).low, band_of(point).high});
      }
    }
    return values.empty() ? std::vector{0.0, 1.0} : values;
  }

  explicit Plot(const LineChart& chart) : ticks(chart.ticks), has_dots(chart.has_dots), up(heights(chart)) {
    std::vector<double> places;
    for (const Series& series : chart.series) places.insert(places.end(), series.x.begin(), series.x.end());
    if (ticks.empty()) across.emplace(places);
  }

  double y(double value) const { return bottom - up.share(value) * (bottom - top); }
  double x(const Series& series, size_t i) const {
    return left + (right - left) * (across ? across->share(series.x[i]) : (i + 0.5) / ticks.size());
  }

  void draw_axes(Drawing& svg) const {
    for (int i = 0; i <= up.steps; ++i) {
      svg.rule(left, right, y(up.tick(i)), faint);
      svg.text(left - 6, y(up.tick(i)) + 4, up.label(i), {.anchor = "end"});
    }
    Strings labels = ticks;
    Series marks;
    for (int i = 0; across && i <= across->steps; ++i) {
      labels.push_back(across->label(i));
      marks.x.push_back(across->tick(i));
    }
    double free_from = HUGE_VAL;  // Labels are placed from the last one back, leaving out those that would collide.
    for (size_t i = labels.size(); i-- > 0;) {
      const double half = 3.0 * static_cast<double>(display_width(labels[i])) + 1;
      if (x(marks, i) + half > free_from) continue;
      svg.text(x(marks, i), bottom + 16, labels[i], {.size = 10, .anchor = "middle"});
      free_from = x(marks, i) - half;
    }
  }

  void draw(const Series& series, std::string_view colour, Drawing& svg) const {
    std::string line;
    std::string upper;
    std::string lower;
    std::string dots;
    for (size_t i = 0; i < series.points.size(); ++i) {
      const Cell& point = series.points[i];
      if (point.value.is_null()) continue;
      const Interval band = band_of(point);
      const auto at = [&](double value) { return sformat("{:.1f},{:.1f} ", x(series, i), y(value)); };
      line += at(point.value);
      upper += at(band.high);
      lower.insert(0, at(band.low));
      dots += sformat(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}" fill="{}" stroke="{}" stroke-width="1.5">)"
                      "<title>{}: {:.3f}{}</title></circle>",
                      x(series, i), y(point.value), point.mark == Mark::best ? 5 : 2.6,
                      point.mark == Mark::none ? "#fff" : colour, colour,
                      across ? sformat("{:.6g}", series.x[i]) : escaped(ticks[i]), point.value.get<double>(),
                      point.interval ? sformat(" ({:.3f} to {:.3f})", band.low, band.high) : "");
    }
    svg.add(sformat(R"(<polygon points="{}{}" fill="{}" fill-opacity="0.15"/>)", upper, lower, colour));
    svg.add(sformat(R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="2" stroke-linejoin="round"/>)", line,
                    colour));
    if (has_dots) svg.add(dots);
  }

  Strings ticks;
  bool has_dots;
  Axis up;
  std::optional<Axis> across;
};

}  // namespace

std::string render_svg(const LineChart& chart) {
  const Plot plot(chart);
  Drawing svg;
  svg.text(8, 20, chart.title, {.size = 14, .colour = ink, .weight = 600});
  plot.draw_axes(svg);
  svg.text((Plot::left + Plot::right) / 2, Plot::height - 8, chart.x_title, {.anchor = "middle"});
  Strings names;
  for (const Series& series : chart.series) names.push_back(series.name);
  double height = Plot::height;
  if (names.size() == 2 && display_width(joined(names, "")) < 12 && display_width(chart.title) < 20) {
    svg.legend(names, Plot::right - 125, Plot::width, 20);
  } else if (names.size() > 1) {
    height = svg.legend(names, 8, Plot::width, height + 14) + 10;
  }
  for (size_t s = chart.series.size(); s-- > 0;) {  // The first series is drawn last, on top.
    const Series& series = chart.series[s];
    const std::string_view colour = palette[s % palette.size()];
    if (series.chance) {
      const bool is_own = chart.series.size() > 1 && chart.series.back().chance;
      svg.rule(Plot::left, Plot::right, plot.y(*series.chance), is_own ? colour : muted, "3 4");
      if (s == 0) svg.text(Plot::right, plot.y(*series.chance) - 4, "chance", {.size = 10, .anchor = "end"});
    }
    plot.draw(series, colour, svg);
  }
  return svg.document(Plot::width, height, chart.title);
}

std::string render_svg(const Heatmap& chart) {
  constexpr double left = 150;
  constexpr double top = 140;
  const double side = chart.columns.size() <= 16 ? 38 : 26;
  const auto offset = [&](size_t i) { return static_cast<double>(i) * side; };
  Drawing svg;
  svg.text(8, 20, chart.title, {.size = 14, .colour = ink, .weight = 600});
  for (size_t c = 0; c < chart.columns.size(); ++c) {
    svg.text(left + offset(c) + side / 2, top - 8, fitted(chart.columns[c], 20), {.colour = ink, .angle = -50});
  }
  for (size_t r = 0; r < chart.rows.size(); ++r) {
    const double y = top + offset(r);
    svg.text(left - 8, y + side / 2 + 4, fitted(chart.rows[r], 20), {.colour = ink, .anchor = "end"});
    const auto total = std::accumulate(chart.cells[r].begin(), chart.cells[r].end(), 0.0);
    for (size_t c = 0; c < chart.columns.size(); ++c) {
      const double value = std::isfinite(chart.cells[r][c]) ? std::max(chart.cells[r][c], 0.0) : 0;
      const bool is_count = chart.style == Style::count;
      const double shade = 0.04 + 0.96 * (is_count ? std::sqrt(value / std::max(total, 1.0)) : value * value);
      svg.add(sformat(R"(<rect x="{}" y="{}" width="{}" height="{}" rx="3" fill="{}" fill-opacity="{:.2f}"/>)",
                      left + offset(c) + 1, y + 1, side - 2, side - 2, palette[0], shade));
      if (value == 0) continue;
      svg.text(left + offset(c) + side / 2, y + side / 2 + 4, sformat("{:.{}f}", value, is_count ? 0 : 2),
               {.size = value < 1000 && (is_count || side > 30) ? 11.0 : 8.0,
                .colour = shade > 0.6 ? "#fff" : ink,
                .anchor = "middle"});
    }
  }
  return svg.document(left + offset(chart.columns.size()) + 80, top + offset(chart.rows.size()) + 12, chart.title);
}

std::string render_svg(const Scatter& chart) {
  const size_t across = chart.panels.size() <= 15 ? 5 : 6;
  constexpr double width = 1080;
  const double side = width / static_cast<double>(across);
  Drawing svg;
  svg.text(8, 20, chart.title, {.size = 14, .colour = ink, .weight = 600});
  double top = svg.legend(chart.classes, 8, width, 42) + 12 - side - 20;
  for (size_t p = 0; p < chart.panels.size(); ++p) {
    const Scatter::Panel& panel = chart.panels[p];
    if (p % across == 0) top += side + 20;
    svg.add(sformat(R"svg(<g class="panel" transform="translate({:.1f} {:.1f})" data-title="{}" data-caption="{}">)svg",
                    static_cast<double>(p % across) * side, top, escaped(panel.title), escaped(panel.caption)));
    svg.text(8, 16, fitted(panel.title, 24), {.size = 12, .colour = ink, .weight = 600});
    // Each axis fills a square of 1000 units; report.js reads these coordinates.
    svg.add(sformat(
        R"svg(<g transform="translate(14 32) scale({:.4f})" fill-opacity="0.75">)svg"
        R"(<rect x="-45" y="-45" width="1090" height="1090" rx="35" fill="#f7f8fb" stroke="{}" stroke-width="6"/>)",
        (side - 28) / 1000, faint));
    const auto [low, high] = panel.points.aminmax(0);
    const at::Tensor span = high - low;
    const std::vector<double> unit = to_vector<double>(((panel.points - low) / span).masked_fill(span == 0, 0.5));
    for (size_t i = 0; i < chart.labels.size(); ++i) {
      svg.add(sformat(R"(<circle cx="{:.0f}" cy="{:.0f}" r="12" fill="{}"/>)", 1000 * unit[2 * i],
                      1000 * (1 - unit[2 * i + 1]), palette[chart.labels[i] % palette.size()]));
    }
    svg.add("</g></g>");
  }
  return svg.document(width, top + side + 24, chart.title);
}

}  // namespace unseen
