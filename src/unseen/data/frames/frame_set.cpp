#include "unseen/data/frames/frame_set.h"

#include <map>
#include <set>

#include "unseen/core/format.h"
#include "unseen/data/frames/figures.h"
#include "unseen/data/listing.h"
#include "unseen/formats/mask.h"
#include "unseen/formats/sheet.h"

namespace unseen::multimodal {
namespace {

/// By Kind; empty for what a frame lacks.
using Paths = std::array<fs::path, kind_names.size()>;

/// The number that stands for each part in the files of masks.
struct Numbering {
  Indices numbers;
  std::string remedy;
};

at::Tensor read_parts(const fs::path& path, const Numbering& numbering) {
  std::array<int16_t, 256> parts{};
  parts.fill(-1);
  parts[ignored] = ignored;
  for (int16_t part = 0; const int64_t number : numbering.numbers) parts[number] = part++;
  const at::Tensor numbers = read_mask(path).contiguous();
  at::Tensor known = at::empty({numbers.size(0), numbers.size(1), 1}, at::kByte);
  std::ranges::transform(elements<int32_t>(numbers), known.data_ptr<uint8_t>(), [&](int32_t number) {
    if (std::cmp_greater(number, ignored) || parts[number] < 0)
      throw Error(path, sformat("it holds the label {}, which stands for no part", number), numbering.remedy);
    return parts[number];
  });
  return known;
}

Frame read_frame(const Paths& paths, Kinds kinds, const Numbering& numbering) {
  const auto is_read = [&](Kind kind) { return kinds[kind] && !paths[kind].empty(); };
  const fs::path& first = paths[paths[rgb].empty() ? depth : rgb];
  Frame frame;
  if (is_read(rgb)) frame[rgb] = read_image(paths[rgb], /*upright=*/false).decode().pixels;
  if (is_read(depth)) {
    frame[depth] = read_image(paths[depth], /*upright=*/false).decode().depth;
    if (!frame[depth].defined())
      throw Error(paths[depth], "its depth is in 8 bits, or in colour", "save it as a 16-bit grey PNG of millimetres");
  }
  if (is_read(keypoints)) frame[keypoints] = read_keypoints(paths[keypoints], first);
  if (is_read(mask)) frame[mask] = read_parts(paths[mask], numbering);
  const Size size = size_of(frame);
  if (std::max(size.height, size.width) > 2 * largest_input_side)
    throw Error(first, sformat("a side is over {} pixels long", with_commas(2 * largest_input_side)),
                "shrink the frame");
  for (const Kind kind : {depth, mask}) {
    if (!frame[kind].defined() || unseen::size_of(frame[kind]) == size) continue;
    throw Error(paths[kind],
                sformat("it is {} x {}, and {} is {} x {}", frame[kind].size(1), frame[kind].size(0), first.string(),
                        size.width, size.height),
                "align them pixel for pixel");
  }
  return frame;
}

void add_frame(const std::string& name, const std::string& split, const Paths& paths,
               const std::shared_ptr<const Numbering>& numbering, FrameSet& set) {
  set.entries.push_back(
      {name, split, [paths, numbering](Kinds kinds) { return read_frame(paths, kinds, *numbering); }});
}

/// Without a numbering, the frames are for training and their masks are not read.
void add_list(const fs::path& file, const std::string& root, const std::shared_ptr<const Numbering>& numbering,
              FrameSet& set) {
  static const std::array<Strings, kind_names.size()> headings = {{{"rgb", "image", "colour", "color"},
                                                                   {"depth"},
                                                                   {"keypoints", "joints", "pose", "skeleton"},
                                                                   {"mask", "label", "annotation"}}};
  const auto is_header = [](const Strings& cells) {
    return std::ranges::count_if(headings, [&](const Strings& names) { return find_column(cells, names) != absent; }) >
           1;
  };
  const Sheet sheet(file, {is_header}, "start it with the row rgb,depth,keypoints,mask,split");
  const fs::path folder = root.empty() ? file.parent_path() : fs::path(root);
  std::array<size_t, kind_names.size()> columns{};
  std::ranges::transform(headings, columns.begin(), [&](const Strings& names) { return sheet.column(names); });
  const size_t split_column = sheet.column({"split"});
  Strings unused;
  for (size_t i = 0; i < sheet.header().size(); ++i) {
    if (i != split_column && !contains(columns, i) && !sheet.header()[i].empty()) unused.push_back(sheet.header()[i]);
  }
  if (!unused.empty()) set.notes.push_back(sformat("Columns of {} not used: {}.", file.string(), listed(unused)));

  std::map<fs::path, int64_t> lines;
  for (const TextRow& row : sheet.rows()) {
    Paths paths;
    for (const Kind kind : {rgb, depth, keypoints, mask}) {
      const std::string cell = replaced(row.cell(columns[kind]), "\\", "/");
      if (is_blank(cell) || (kind == mask && !numbering)) continue;
      paths[kind] = (folder / cell).lexically_normal();
      if (std::error_code unreadable; !fs::exists(paths[kind], unreadable))
        throw sheet.fault(row, paths[kind].string() + " does not exist",
                          "mend the path, or give the folder that it starts from with --root");
      if (kind <= depth && !lines.emplace(paths[kind], row.line).second)
        throw sheet.fault(row, sformat("{} is also on line {}", cell, lines[paths[kind]]), "keep one of the two");
    }
    if (paths[rgb].empty() && paths[depth].empty())
      throw sheet.fault(row, "it has neither an rgb image nor a depth map", "give one, or remove the row");
    const std::string split = row.cell(split_column);
    if (split_column != absent && split_kind(split).empty())
      throw sheet.fault(row, sformat("its split is '{}'", split), "write train, val or test");
    if (!numbering && split_column != absent && split_kind(split) != "train") continue;
    add_frame(paths[paths[rgb].empty() ? depth : rgb].lexically_proximate(folder.empty() ? "." : folder),
              split_kind(split), paths, numbering ? numbering : std::make_shared<Numbering>(), set);
  }
}

FrameSet open_list(const fs::path& file, const FrameOptions& options) {
  FrameSet set = {.parts = options.parts.empty() ? body_parts() : options.parts};
  if (set.parts.size() < 2 || set.parts.size() > ignored || distinct(set.parts) != set.parts)
    throw Error("--parts", "it does not name from 2 to 255 different parts", "give, say, background,head,body");
  const std::string remedy =
      sformat("use 0 to {}, or {} for a pixel to ignore; --parts names other parts", set.parts.size() - 1, ignored);
  add_list(file, options.root, std::make_shared<Numbering>(first_indices(std::ssize(set.parts)), remedy), set);
  return set;
}

/// A frame's id, S001C001P001R001A001F060, is its setup, camera, performer, replication, action and number.
FrameSet open_ntu(const fs::path& root, const FrameOptions& options) {
  const auto numbering = std::make_shared<Numbering>(
      Indices{0, 1, 2, 3, 6, 7, 8, 17, 18, 19, 25, 26, 27, 32, 33, 34, 38, 39, 43, 44, 46, 49, 50, 56, 58},
      "restore the annotation of NTURGBD-Parsing-4K");
  const fs::path skeletons = options.skeletons.empty() ? root / "nturgb+d_skeletons" : fs::path(options.skeletons);
  const bool has_skeletons = fs::is_directory(skeletons);
  if (!has_skeletons && !options.skeletons.empty())
    throw Error(skeletons, "there is no such folder", "check --skeletons");
  FrameSet set = {.parts = body_parts()};
  std::map<std::string, std::set<std::string>> splits_by_performer;
  for (const std::string part : {"train", "val"}) {
    const fs::path list = root / (part + "_list_v2.txt");
    if (!fs::exists(list)) {
      throw Error(root, sformat("it has no {}, as NTURGBD-Parsing-4K has", list.filename().string()),
                  "give that folder with its lists, a CSV list of frames, or 'synthetic'");
    }
    for (const std::string& line : split(read_text(list), '\n')) {
      const std::string name(trimmed(line));
      if (name.empty()) continue;
      const std::string id = fs::path(name).stem();
      if (id.size() != 24)
        throw Error(list, sformat("'{}' is not a frame's image", shortened(name, 80)), "restore the list");
      add_frame(name, part,
                {root / name, root / "depth" / ("MDepth-" + id + ".png"),
                 has_skeletons ? skeletons / (id.substr(0, 20) + ".skeleton") : "",
                 root / "png_annotation_v2" / (id + ".png")},
                numbering, set);
      splits_by_performer[id.substr(8, 4)].insert(part);
    }
  }
  if (!has_skeletons)
    set.notes.emplace_back("There are no keypoints; give NTU's folder of skeletons with --skeletons.");
  if (const int64_t shared =
          std::ranges::count_if(splits_by_performer, [](const auto& entry) { return entry.second.size() > 1; });
      shared > 0)
    set.notes.push_back(sformat("The training and the test list share {}.", counted(shared, "performer")));
  return set;
}

}  // namespace

const Strings& body_parts() {
  static const Strings parts = split(
      "background,right hip,right knee,right foot,left hip,left knee,left foot,left shoulder,left elbow,left hand,"
      "right shoulder,right elbow,right hand,crotch,right thigh,right calf,left thigh,left calf,lower spine,"
      "upper spine,head,left arm,left forearm,right arm,right forearm",
      ',');
  return parts;
}

void FrameOptions::describe(Fields& fields) {
  fields.add("unlabelled", &unlabelled, "A list of further frames to train on, whose masks are not read")
      .shown_as("FILE");
  fields.add("parts", &parts, "What the numbers 0, 1, 2, ... in a list's masks stand for; by default NTU's 25 parts");
  fields.add("root", &root, "Folder that a list's paths start from; by default the list's own").shown_as("DIR");
  fields.add("skeletons", &skeletons, "For NTURGBD-Parsing-4K, the folder of NTU's .skeleton files").shown_as("DIR");
}

FrameSet open_frames(const std::string& source, const FrameOptions& options) {
  const bool is_generated = source == synthetic_name;
  const bool is_ntu = !is_generated && fs::is_directory(source);
  if (!is_generated && !fs::exists(source))
    throw Error(source, "there is no such file or folder",
                "give a CSV list of frames, a folder of NTURGBD-Parsing-4K, or 'synthetic'");
  if ((is_generated || is_ntu) && !options.parts.empty())
    throw Error("--parts", "this data has parts of its own", "leave it out");
  if (!is_ntu && !options.skeletons.empty()) throw Error("--skeletons", "it is for NTURGBD-Parsing-4K", "leave it out");
  FrameSet set = is_generated ? figures() : is_ntu ? open_ntu(source, options) : open_list(source, options);
  if (!options.unlabelled.empty()) add_list(options.unlabelled, options.root, nullptr, set);
  std::ranges::stable_sort(set.entries, {}, &FrameSet::Entry::name);
  return set;
}

}  // namespace unseen::multimodal
