#pragma once

#include <string>

#include "unseen/report/result.h"

namespace unseen {

/// The main tables and the notes, ending with the verdict. `styled` adds bold and dim type.
std::string render_terminal(const Result& result, bool styled);

/// The header and then each row, as lists of plain values. A column with intervals is followed by `<key>_low` and
/// `<key>_high`, and one with deviations by `<key>_sd`.
Json flat_rows(const Table& table);
std::string render_csv(const Table& table);

std::string render_markdown(const Table& table);
/// Needs no package.
std::string render_latex(const Table& table);

/// One page that needs no other file and no network.
std::string render_html(const Result& result);

/// Each is a whole SVG document, which can also stand inside a page.
std::string render_svg(const LineChart& chart);
std::string render_svg(const Heatmap& chart);
std::string render_svg(const Scatter& chart);
std::string render_svg(const PointChart& chart);

}  // namespace unseen
