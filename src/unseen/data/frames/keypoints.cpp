#include "unseen/data/frames/keypoints.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/where.h>

#include <regex>
#include <sstream>

#include "unseen/core/format.h"
#include "unseen/formats/npy.h"
#include "unseen/formats/sheet.h"

namespace unseen::multimodal {
namespace {

constexpr size_t largest_file = 100'000'000;
constexpr const char* usual_form = "give a row of x,y or x,y,visible for each joint, in pixels";

/// The cells of a row, even if only spaces part them.
Strings words_of(const Strings& cells) {
  Strings words;
  for (const std::string& cell : cells) {
    std::istringstream parts(cell);
    if (cell.empty()) words.emplace_back();
    for (std::string word; parts >> word;) words.push_back(replaced(word, ",", "."));
  }
  std::erase(words, "#");  // Which NumPy puts before a header.
  return words;
}

at::Tensor read_rows(const fs::path& path) {
  const auto is_header = [](const Strings& cells) {
    return find_column(words_of(cells), {"x"}) != absent && find_column(words_of(cells), {"y"}) != absent;
  };
  const auto is_joint = [](const Strings& cells) {
    return cells.size() > 1 && std::ranges::all_of(words_of(cells), [](const std::string& word) {
             return is_blank(word) || parse_number(word);
           });
  };
  std::vector<TextRow> rows = read_table(path, {is_header, is_joint}).rows;
  std::array<size_t, 3> columns = {0, 1, 2};
  size_t width = 3;
  if (!rows.empty() && is_header(rows.front().cells)) {
    const Strings header = words_of(rows.front().cells);
    columns = {find_column(header, {"x"}), find_column(header, {"y"}),
               find_column(header, {"visible", "visibility", "v", "confidence", "score"})};
    width = header.size();
    rows.erase(rows.begin());
  }
  std::vector<float> values;
  for (TextRow& row : rows) {
    row.cells = words_of(row.cells);
    const std::string where = sformat("{}, line {}", path.string(), row.line);
    if (row.cells.size() > width) throw Error(where, sformat("it has more than {} cells", width), usual_form);
    for (size_t i = 0; i < 3; ++i) {
      const std::string cell = row.cell(columns[i]);
      const std::optional<double> number = i == 2 && parse_flag(cell) ? parse_flag(cell) : parse_number(cell);
      if (!number && !is_blank(cell)) throw Error(where, sformat("'{}' is not a number", cell), usual_form);
      values.push_back(static_cast<float>(number.value_or(i == 2 ? 1 : NAN)));
    }
  }
  return to_tensor(values).view({std::ssize(rows), 3});
}

at::Tensor read_array(const fs::path& path) {
  const at::Tensor array = read_npy(map_file(path), path).to(at::kFloat).squeeze();
  if (array.dim() != 2 || array.size(1) < 2 || array.size(1) > 3)
    throw Error(path, c10::str("its shape is ", array.sizes()), usual_form);
  return at::cat({array, array.new_ones({array.size(0), 3 - array.size(1)})}, 1);
}

/// The first body, where it is in the depth map. Each frame is a count of bodies, and each body a line about itself, a
/// count of joints and a line for each.
at::Tensor read_skeleton(const fs::path& path, const std::string& frame) {
  static const std::regex numbered(R"(A\d{3}\D?F(\d{1,6}))");
  std::smatch match;
  const std::string name = fs::path(frame).filename();
  const int64_t wanted = std::regex_search(name, match, numbered) ? parse_integer(match.str(1)).value_or(0) : 0;
  if (wanted == 0)
    throw Error(frame, "its name does not say which frame of the skeletons it is",
                "name it as S001C001P001R001A001F060");
  std::istringstream text(read_text(path, largest_file));
  const auto next = [&](size_t least) {
    std::string line;
    std::getline(text >> std::ws, line);
    const Strings words = words_of({line});
    if (!text || words.size() < least) throw damaged_file(path);
    return words;
  };
  const auto count = [&] {
    if (const std::optional<int64_t> number = parse_integer(next(1).front())) return *number;
    throw damaged_file(path);
  };
  if (const int64_t frames = count(); frames < wanted)
    throw Error(path, sformat("it has {}, too few for {}", counted(frames, "frame"), frame),
                "give that video's skeletons");
  std::vector<float> values;
  for (int64_t number = 1; number <= wanted; ++number) {
    for (int64_t body = 0, bodies = count(); body < bodies; ++body) {
      next(1);
      for (int64_t joints = count(); joints > 0; --joints) {
        const Strings words = next(5);
        if (number < wanted || body > 0) continue;
        for (const double value : {parse_number(words[3]).value_or(NAN), parse_number(words[4]).value_or(NAN), 1.0})
          values.push_back(static_cast<float>(value));
      }
    }
  }
  return values.empty() ? at::Tensor() : to_tensor(values).view({-1, 3});
}

at::Tensor in_our_order(const at::Tensor& joints, const fs::path& path) {
  const auto picked = [&](const Indices& order) { return joints.index_select(0, to_tensor(order)); };
  if (joints.size(0) == joint_count) return joints;
  if (joints.size(0) == 25) return picked({14, 13, 12, 16, 17, 18, 0, 1, 2, 3, 6, 5, 4, 8, 9, 10});
  if (joints.size(0) != 17) {
    throw Error(path,
                sformat("it has {}, and not MPII's 16, COCO's 17 or Kinect's 25", counted(joints.size(0), "joint")),
                std::string(usual_form) + "; one that is hidden has 0 for visible");
  }
  // The pelvis lies between the hips, the thorax between the shoulders, and the neck between that and the nose.
  const at::Tensor ours = (picked({16, 14, 12, 11, 13, 15, 11, 5, 0, 0, 10, 8, 6, 5, 7, 9}) +
                           picked({16, 14, 12, 11, 13, 15, 12, 6, 0, 0, 10, 8, 6, 5, 7, 9})) /
                          2;
  ours[8].lerp_(ours[7], 0.5);
  return ours;
}

}  // namespace

at::Tensor read_keypoints(const fs::path& path, const std::string& frame) {
  const std::string extension = folded(path.extension().string());
  const at::Tensor given = extension == ".skeleton" ? read_skeleton(path, frame)
                           : extension == ".npy"    ? read_array(path)
                                                    : read_rows(path);
  if (!given.defined()) return {};
  const at::Tensor flags = given.narrow(1, 2, 1);
  if (flags.gt(2).any().item<bool>())
    throw Error(path, "its third column is not a visibility or a confidence",
                "start it with a header such as joint,x,y");
  const at::Tensor points = in_our_order(at::where(flags > 0, given.narrow(1, 0, 2), NAN), path);
  const at::Tensor is_visible = points.abs().lt(1e6).all(1, /*keepdim=*/true);
  const at::Tensor known = at::where(is_visible, points, 0);
  if (!known.any().item<bool>()) return {};
  if (known.abs().max().item<float>() <= 2) throw Error(path, "its coordinates are not pixels", usual_form);
  return at::cat({known, is_visible.to(at::kFloat)}, 1);
}

at::Tensor graph_inputs(const at::Tensor& keypoints) {
  const at::Tensor points = keypoints.narrow(2, 0, 2).flip(2);
  const at::Tensor is_visible = keypoints.narrow(2, 2, 1);
  const at::Tensor middle =
      (points * is_visible).sum(1, /*keepdim=*/true) / is_visible.sum(1, /*keepdim=*/true).clamp_min(1);
  const at::Tensor origin = at::where(is_visible.narrow(1, pelvis, 1) > 0, points.narrow(1, pelvis, 1), middle);
  const at::Tensor offsets = (points - origin) * is_visible;
  return offsets / offsets.abs().amax({1, 2}, /*keepdim=*/true).clamp_min(1e-6);
}

}  // namespace unseen::multimodal
