#include "unseen/formats/shape_readers.h"
#include "unseen/formats/table.h"

namespace unseen {

Shape read_off(const fs::path& path) {
  const std::string text = read_text(path);
  Words file = {text, &path};
  Words header = file.line();
  const size_t mark = header.rest.find("OFF");  // Letters before it announce colours or normals.
  if (mark != std::string_view::npos) header.rest.remove_prefix(mark + 3);
  if (trimmed(header.rest).empty()) header = file.line();  // In some of ModelNet's files, the counts follow at once.
  const uint32_t vertices = header.count();
  const uint32_t faces = header.count();
  Shape shape;
  for (uint32_t i = 0; i < vertices; ++i) {
    Words line = file.line();
    shape.vertices.push_back({line.number(), line.number(), line.number()});
  }
  std::vector<uint32_t> corners;
  for (uint32_t i = 0; i < faces; ++i, corners.clear()) {
    Words line = file.line();
    for (const uint32_t count = line.count(); corners.size() < count;) corners.push_back(line.count());
    add_polygon(corners, shape);
  }
  return shape;
}

Shape read_obj(const fs::path& path) {
  const std::string text = replaced(read_text(path), "\\\n", " ");
  Words file = {text, &path};
  Shape shape;
  std::vector<uint32_t> corners;
  for (Words line = file.line(); !line.rest.empty(); line = file.line(), corners.clear()) {
    const std::string_view kind = line.word();
    if (kind == "v") shape.vertices.push_back({line.number(), line.number(), line.number()});
    if (kind != "f") continue;
    for (std::string_view corner = line.word(); !corner.empty(); corner = line.word()) {
      // They count from 1, or back from the latest vertex.
      const double place = Words{corner.substr(0, corner.find('/')), &path}.number();
      corners.push_back(line.as_count(place < 0 ? static_cast<double>(shape.vertices.size()) + place : place - 1));
    }
    add_polygon(corners, shape);
  }
  return shape;
}

}  // namespace unseen
