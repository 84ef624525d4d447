#include <ATen/ops/constant_pad_nd.h>
#include <glib.h>

#include "unseen/core/embedded.h"
#include "unseen/core/format.h"
#include "unseen/formats/image.h"
#include "unseen/report/markup.h"
#include "unseen/report/render.h"

namespace unseen {
namespace {

constexpr size_t most_rows = 1000;

std::string jpeg_url(const at::Tensor& pixels) {
  const std::string jpeg = encode_jpeg(pixels);
  const std::unique_ptr<gchar, decltype(&g_free)> text(
      g_base64_encode(reinterpret_cast<const guchar*>(jpeg.data()), jpeg.size()), g_free);
  return std::string("data:image/jpeg;base64,") + text.get();
}

/// An element that holds plain text; nothing if there is no text.
std::string element(std::string_view tag, std::string_view classes, std::string_view text) {
  return text.empty() ? "" : sformat(R"(<{0} class="{1}">{2}</{0}>)", tag, classes, escaped(text));
}

std::string table_row(const Table& table, const std::vector<Cell>& cells) {
  std::string html = "<tr>";
  for (size_t c = 0; c < cells.size(); ++c) {
    const auto& [value, interval, mark, deviation] = cells[c];
    const Style style = table.columns[c].style;
    html += sformat(
        R"(<td class="{} {}">{}{}</td>)", style == Style::text ? "text" : "number",
        std::array{"", "tied", "best"}[static_cast<size_t>(mark)], element("span", "value", show(cells[c], style)),
        interval
            ? element("small", "",
                      show(interval->low, style) + (interval->low < 0 ? " to " : "–") + show(interval->high, style))
            : "");
  }
  return html + "</tr>";
}

std::string render(const Table& table) {
  if (table.reach == Reach::nowhere || table.reach == Reach::terminal) return "";
  std::string html =
      R"(<div class="card wide">)" + element("h3", "", table.title) + R"(<div class="scroll"><table><thead><tr>)";
  for (const Column& column : table.columns) {
    html +=
        sformat(R"(<th class="{}">{}</th>)", column.style == Style::text ? "text" : "number", escaped(column.title));
  }
  html += "</tr></thead><tbody>";
  for (const auto& row : std::span(table.rows).first(std::min(table.rows.size(), most_rows)))
    html += table_row(table, row);
  html += "</tbody><tfoot>" + table_row(table, table.baseline) + "</tfoot></table></div>" +
          element("p", "caption", table.caption);
  if (table.rows.size() > most_rows) html += element("p", "caption", sformat("The rest is in {}.csv.", table.id));
  return html + "</div>";
}

template <class Chart>
std::string figure(const Chart& chart, std::string_view classes) {
  return sformat(R"(<figure class="card {}" data-name="{}">{}<button class="save">Save SVG</button>{}</figure>)",
                 classes, escaped(chart.id), render_svg(chart), element("figcaption", "caption", chart.caption));
}

std::string render(const LineChart& chart) { return figure(chart, ""); }
std::string render(const PointChart& chart) { return figure(chart, ""); }
std::string render(const Heatmap& chart) { return figure(chart, "wide natural"); }

/// A large view of one panel, which report.js fills from the figure of all panels below it.
std::string render(const Scatter& chart) {
  constexpr int64_t across = 20;
  std::string sprite;
  int64_t down = 0;
  if (chart.thumbnails.defined()) {
    const int64_t side = chart.thumbnails.size(1);
    down = (chart.thumbnails.size(0) + across - 1) / across;
    const at::Tensor tiles =
        at::constant_pad_nd(chart.thumbnails, {0, 0, 0, 0, 0, 0, 0, across * down - chart.thumbnails.size(0)});
    const at::Tensor sheet = tiles.view({down, across, side, side, 3}).transpose(1, 2).reshape({down * side, -1, 3});
    sprite = sformat("<style>#{} .pictures .point {{background-image:url({})}}</style>", chart.id, jpeg_url(sheet));
  }
  const Json data = {{"classes", chart.classes},  {"labels", chart.labels}, {"names", chart.names},
                     {"colours", palette},        {"across", across},       {"down", down},
                     {"first", chart.first_shown}};
  return sformat(
      R"(<div class="scatter wide" id="{}" data-points="{}">{}<div class="card explorer"><div class="controls">)"
      R"(<div><h3></h3><p class="caption"></p></div><input type="range" min="0" aria-label="Panel">)"
      R"(<label><input type="checkbox"> Pictures</label></div><div class="stage"><div class="plane"></div></div>)"
      R"(<div class="legend"></div></div>{}</div>)",
      chart.id, escaped(dump_json(data)), sprite, figure(chart, ""));
}

std::string render(const Gallery& gallery) {
  std::string html = sformat(R"(<div class="gallery wide{}">)", gallery.is_large ? " large" : "");
  for (const Gallery::Item& item : gallery.items) {
    html +=
        sformat(R"(<div class="card"><img alt="" src="{}">{})", jpeg_url(item.picture), element("b", "", item.title));
    for (const std::string& line : item.lines) html += element("span", "caption", line);
    html += "</div>";
  }
  return html + "</div>";
}

std::string render(const Section& section) {
  std::string blocks;
  for (const Block& block : section.blocks)
    blocks += std::visit([](const auto& shown) { return render(shown); }, block);
  if (blocks.empty()) return "";
  return sformat(R"(<section>{}{}<div class="blocks">{}</div></section>)", element("h2", "", section.title),
                 element("p", "lead", section.text), blocks);
}

std::string render(const std::vector<Finding>& findings) {
  std::string html;
  for (const Finding& finding : findings) {
    const auto part = [](const char* title, const char* tag, const std::string& text) {
      return text.empty() ? "" : element("dt", "", title) + "<dd>" + element(tag, "", text) + "</dd>";
    };
    html += sformat(R"(<div class="card finding {}"><div>{}{}</div><div>{}<dl>{}{}{}</dl></div></div>)",
                    finding.level_name(), element("span", "label", finding.heading()),
                    element("p", "caption", finding.model), element("h3", "", finding.text),
                    part("Evidence", "span", finding.evidence), part("How sure", "span", finding.uncertainty),
                    part("Go deeper", "code", finding.command));
  }
  return html.empty() ? "" : R"(<section><h2>Findings</h2><div class="findings">)" + html + "</div></section>";
}

std::string render_run(const Json& run) {
  std::string html = R"(<section><h2>What was run</h2><dl class="card">)";
  for (const auto& [key, value] : run.items()) {
    std::string text = show(value, Style::text);
    if (value.is_object()) {
      Strings settings;
      for (const auto& [name, setting] : value.items()) {
        const std::string shown = show(setting, Style::text);
        if (!contains(Strings{"", "[]", "false"}, shown)) settings.push_back(sformat("{} = {}", name, shown));
      }
      text = joined(settings, " · ");
    }
    if (!text.empty()) html += element("dt", "", replaced(key, "_", " ")) + element("dd", "", text);
  }
  return html + "</dl></section>";
}

}  // namespace

std::string render_html(const Result& result) {
  std::string highlights;
  for (const Highlight& item : result.highlights) {
    highlights += R"(<div class="card">)" + element("span", "label", item.label) + element("strong", "", item.value) +
                  element("span", "caption", item.detail) + "</div>";
  }
  std::string body;
  for (const std::string& note : result.notes) body += element("li", "", note);
  body = render(result.findings) + (body.empty() ? "" : R"(<ul class="notes">)" + body + "</ul>");
  for (const Section& section : result.sections) body += render(section);
  return sformat(R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<link rel="icon" href="data:,"><title>{0}</title><style>{1}</style></head>
<body><header><div class="column"><p class="brand"><b>unseen</b> {2}</p><h1>{3}</h1><p class="subject">{0}</p>
<p class="verdict">{4}</p></div></header>
<main class="column"><div class="highlights">{5}</div>{6}{7}</main>
<script>{8}</script></body></html>
)",
                 escaped(result.subject), embedded::report_css, result.command, escaped(result.title),
                 escaped(result.verdict), highlights, body, render_run(result.run), embedded::report_js);
}

}  // namespace unseen
