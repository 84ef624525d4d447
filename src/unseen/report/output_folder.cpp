#include "unseen/report/output_folder.h"

#include <deque>

#include "unseen/core/digest.h"
#include "unseen/core/format.h"
#include "unseen/report/render.h"

namespace unseen {
namespace {

constexpr const char* record_name = ".unseen-files.json";

std::map<std::string, std::string> render_files(const Result& result) {
  std::map<std::string, std::string> files = result.files;
  files["result.json"] = dump_json(result.to_json(), 2) + "\n";
  files["report.html"] = render_html(result);
  result.for_each<Table>([&](const Table& table) {
    if (!table.id.empty()) files[table.id + ".csv"] = render_csv(table);
  });
  const auto add_chart = [&](const auto& chart) { files["charts/" + chart.id + ".svg"] = render_svg(chart); };
  result.for_each<LineChart>(add_chart);
  result.for_each<Heatmap>(add_chart);
  result.for_each<Scatter>(add_chart);
  result.for_each<PointChart>(add_chart);
  return files;
}

}  // namespace

OutputFolder::OutputFolder(fs::path folder, const std::string& command, const Strings& files)
    : folder_(std::move(folder)) {
  require_writable(report());
  const Hashes record = read_record();
  for (const char* name : {"result.json", "report.html"}) require_free(name, record);
  for (const std::string& name : files) require_free(name, record);
  const fs::path earlier = folder_ / "result.json";
  if (!fs::exists(earlier)) return;
  const std::string owner = parse_json_object(map_file(earlier).view(), earlier, "remove it").value("command", command);
  if (owner != command)
    throw Error(folder_, sformat("it holds a result of `unseen {}`", owner),
                "choose another --out, or remove that result");
}

OutputFolder::Hashes OutputFolder::read_record() const {
  const fs::path file = folder_ / record_name;
  if (!fs::exists(file)) return {};
  constexpr const char* remedy = "choose another folder";
  try {
    return parse_json_object(read_file(file, 100'000'000), file, remedy).at("sha256");
  } catch (const ParsedJson::exception&) {
    throw Error(file, "this record of an earlier result is damaged", remedy);
  }
}

void OutputFolder::write_record(const Hashes& record) const {
  write_file(folder_ / record_name, dump_json({{"format_version", 1}, {"sha256", record}}, 2));
}

bool OutputFolder::is_ours(const std::string& name, const Hashes& record) const {
  const fs::path file = folder_ / name;
  const bool inside = !name.starts_with('/') && name.find("..") == std::string::npos;
  return inside && record.contains(name) && fs::is_regular_file(fs::symlink_status(file)) &&
         contains(record.at(name), sha256(map_file(file).view()));
}

void OutputFolder::require_free(const std::string& name, const Hashes& record) const {
  require_writable(folder_ / name);
  if (!fs::exists(fs::symlink_status(folder_ / name)) || is_ours(name, record)) return;
  throw Error(
      folder_ / name,
      record.contains(name) ? "it has been edited since unseen wrote it" : "it exists, and unseen did not write it",
      "choose another --out, or move the file away");
}

void OutputFolder::save(const Result& result) const {
  const std::map<std::string, std::string> files = render_files(result);
  const Hashes before = read_record();
  Hashes during = before;  // Covers the old and the new content, in case the run is killed in between.
  Hashes after;
  for (const auto& [name, content] : files) {
    require_free(name, before);
    after[name] = {during[name].emplace_back(sha256(content))};
  }
  write_record(during);
  // All are drafted before any is put in place, so that an interruption leaves the earlier result whole.
  std::deque<AtomicFile> drafts;
  for (const auto& [name, content] : files) drafts.emplace_back(folder_ / name).write(content);
  for (AtomicFile& draft : drafts) draft.commit();
  for (const auto& [name, hashes] : before) {
    if (!files.contains(name) && is_ours(name, before)) fs::remove(folder_ / name);
  }
  write_record(after);
  for (const fs::path& folder : {folder_, folder_ / "charts"}) remove_drafts(folder, std::chrono::hours(1));
}

}  // namespace unseen
