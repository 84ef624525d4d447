#include "unseen/formats/npy.h"

#include <cstring>
#include <map>
#include <regex>

#include "unseen/core/format.h"
#include "unseen/core/text.h"

namespace unseen {

at::Tensor read_npy(const Mapping& bytes, const std::string& where) {
  const std::string_view file = bytes.view();
  constexpr size_t longest_header = 4096;
  if (!file.starts_with("\x93NUMPY") || file.size() < 12)
    throw Error(where, "it is not an .npy array", "write it with numpy.save");
  const size_t length_bytes = file[6] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &file[8], length_bytes);
  const size_t start = 8 + length_bytes + length;
  if (length > longest_header || start > file.size()) throw damaged_file(where);
  const std::string header(file.substr(start - length, length));
  const auto value_of = [&](const char* pattern) {
    std::smatch match;
    return std::regex_search(header, match, std::regex(pattern)) ? match.str(1) : "?";
  };

  static const std::map<std::string, at::ScalarType> types = {
      {"u1", at::kByte}, {"i1", at::kChar},   {"i2", at::kShort},  {"u2", at::kUInt16},
      {"i4", at::kInt},  {"u4", at::kUInt32}, {"i8", at::kLong},   {"u8", at::kUInt64},
      {"f2", at::kHalf}, {"f4", at::kFloat},  {"f8", at::kDouble}, {"b1", at::kBool}};
  const auto type = types.find(value_of(R"('descr': *'[<|]?(\w+)')"));
  if (type == types.end())
    throw Error(where, "its array is not of plain little-endian numbers",
                "save images as uint8, and labels as class numbers");
  Indices shape;
  auto size = static_cast<double>(c10::elementSize(type->second));
  for (const std::string& extent : split(value_of(R"('shape': *\(([^)]*)\))"), ',')) {
    if (trimmed(extent).empty()) continue;
    size *= static_cast<double>(shape.emplace_back(parse_integer(trimmed(replaced(extent, "L", ""))).value_or(-1)));
    if (shape.back() < 0) throw damaged_file(where);
  }
  if (size == 0) throw Error(where, "its array is empty", "give a file that holds data");
  if (size != static_cast<double>(file.size() - start)) throw damaged_file(where);
  if (value_of("'fortran_order': *(True)") != "True") return mapped_tensor(bytes, start, shape, type->second);
  Indices axes = first_indices(std::ssize(shape));
  std::ranges::reverse(axes);
  return mapped_tensor(bytes, start, gathered(shape, axes), type->second).permute(axes);
}

}  // namespace unseen
