#include <bit>
#include <map>

#include "unseen/core/text.h"
#include "unseen/formats/shape_readers.h"

namespace unseen {
namespace {

/// Takes one number from the start of binary data.
using Take = double (*)(Words& data, bool is_reversed);

template <class T>
double take(Words& data, bool is_reversed) {
  std::array<char, sizeof(T)> bytes{};
  if (data.rest.copy(bytes.data(), bytes.size()) < bytes.size()) throw damaged_file(*data.path);
  data.rest.remove_prefix(bytes.size());
  if (is_reversed) std::ranges::reverse(bytes);
  return std::bit_cast<T>(bytes);
}

Take type_named(std::string_view name, const fs::path& path) {
  static const std::map<std::string_view, Take> types = {
      {"char", take<int8_t>},   {"int8", take<int8_t>},   {"uchar", take<uint8_t>},   {"uint8", take<uint8_t>},
      {"short", take<int16_t>}, {"int16", take<int16_t>}, {"ushort", take<uint16_t>}, {"uint16", take<uint16_t>},
      {"int", take<int32_t>},   {"int32", take<int32_t>}, {"uint", take<uint32_t>},   {"uint32", take<uint32_t>},
      {"float", take<float>},   {"float32", take<float>}, {"double", take<double>},   {"float64", take<double>}};
  if (!types.contains(name)) throw damaged_file(path);
  return types.at(name);
}

struct Property {
  Take length = nullptr;  ///< Of a list.
  Take value = nullptr;
  size_t axis = std::string_view::npos;  ///< If it is a coordinate.
  bool gives_corners = false;
};

struct Element {
  std::string_view name;
  uint32_t count = 0;
  std::vector<Property> properties;
};

/// Leaves `file` at the data.
std::vector<Element> read_header(Words& file, std::string_view& format) {
  std::vector<Element> elements;
  if (file.line().word() != "ply") throw damaged_file(*file.path);
  while (true) {
    Words line = file.line();
    const std::string_view kind = line.word();
    if (kind == "end_header") return elements;
    if (kind.empty() || (kind == "property" && elements.empty())) throw damaged_file(*file.path);
    if (kind == "format") format = line.word();
    if (kind == "element") elements.push_back({line.word(), line.count()});
    if (kind != "property") continue;
    Property& property = elements.back().properties.emplace_back();
    const std::string_view type = line.word();
    if (type == "list") property.length = type_named(line.word(), *file.path);
    property.value = type_named(type == "list" ? line.word() : type, *file.path);
    const std::string name = folded(line.word());
    if (name.size() == 1 && type != "list") property.axis = std::string_view("xyz").find(name);
    property.gives_corners = elements.back().name == "face" && name.starts_with("vertex ind");
  }
}

}  // namespace

Shape read_ply(const fs::path& path, std::string_view bytes) {
  Words file = {bytes, &path};
  std::string_view format;
  const std::vector<Element> elements = read_header(file, format);
  const bool is_text = format == "ascii";
  const bool is_reversed = format == "binary_big_endian";
  if (!is_text && !is_reversed && format != "binary_little_endian") throw damaged_file(path);
  const auto next = [&](Take type) { return is_text ? file.number() : type(file, is_reversed); };

  Shape shape;
  std::vector<uint32_t> corners;
  for (const auto& [name, count, properties] : elements) {
    for (uint32_t row = 0; row < count && !properties.empty(); ++row, corners.clear()) {
      std::array<double, 3> point = {NAN, NAN, NAN};
      for (const Property& property : properties) {
        for (uint32_t left = property.length != nullptr ? file.as_count(next(property.length)) : 1; left > 0; --left) {
          const double value = next(property.value);
          if (property.axis < point.size()) point[property.axis] = value;
          if (property.gives_corners) corners.push_back(file.as_count(value));
        }
      }
      if (name == "vertex") shape.vertices.push_back(point);
      add_polygon(corners, shape);
    }
  }
  return shape;
}

}  // namespace unseen
