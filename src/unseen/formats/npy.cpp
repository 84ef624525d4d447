#include "unseen/formats/npy.h"

#include <glib.h>

#include <cstring>
#include <map>
#include <regex>

#include "unseen/core/format.h"
#include "unseen/core/text.h"

namespace unseen {
namespace {

class Header {
 public:
  Header(std::string_view file, const std::string& where) : size_(file.size()), where_(where) {
    constexpr size_t longest = 4096;
    if (!file.starts_with("\x93NUMPY") || file.size() < 12)
      throw Error(where, "it is not an .npy array", "write it with numpy.save");
    const size_t length_bytes = file[6] == 1 ? 2 : 4;
    uint32_t length = 0;
    std::memcpy(&length, &file[8], length_bytes);
    end_ = 8 + length_bytes + length;
    if (length > longest || end_ > file.size()) throw damaged_file(where);
    text_ = file.substr(end_ - length, length);
  }

  size_t end() const { return end_; }
  /// Such as "f4".
  std::string type() const { return value_of(R"('descr': *'[<|]?(\w+)')"); }
  bool is_reversed() const { return value_of("'fortran_order': *(True)") == "True"; }

  /// Checked against the size of the file.
  Indices shape(size_t element_size) const {
    Indices shape;
    auto size = static_cast<double>(element_size);
    for (const std::string& extent : split(value_of(R"('shape': *\(([^)]*)\))"), ',')) {
      if (trimmed(extent).empty()) continue;
      size *= static_cast<double>(shape.emplace_back(parse_integer(trimmed(replaced(extent, "L", ""))).value_or(-1)));
      if (shape.back() < 0) throw damaged_file(where_);
    }
    if (size == 0) throw Error(where_, "its array is empty", "give a file that holds data");
    if (size != static_cast<double>(size_ - end_)) throw damaged_file(where_);
    return shape;
  }

 private:
  std::string value_of(const char* pattern) const {
    std::smatch match;
    return std::regex_search(text_, match, std::regex(pattern)) ? match.str(1) : "?";
  }

  size_t size_;
  std::string where_;
  size_t end_;
  std::string text_;
};

}  // namespace

at::Tensor read_npy(const Mapping& bytes, const std::string& where) {
  static const std::map<std::string, at::ScalarType> types = {
      {"u1", at::kByte}, {"i1", at::kChar},   {"i2", at::kShort},  {"u2", at::kUInt16},
      {"i4", at::kInt},  {"u4", at::kUInt32}, {"i8", at::kLong},   {"u8", at::kUInt64},
      {"f2", at::kHalf}, {"f4", at::kFloat},  {"f8", at::kDouble}, {"b1", at::kBool}};
  const Header header(bytes.view(), where);
  const auto type = types.find(header.type());
  if (type == types.end())
    throw Error(where, "its array is not of plain little-endian numbers",
                "save images as uint8, features as float32, and labels as numbers or with .astype(str)");
  const Indices shape = header.shape(c10::elementSize(type->second));
  if (!header.is_reversed()) return mapped_tensor(bytes, header.end(), shape, type->second);
  Indices axes = first_indices(std::ssize(shape));
  std::ranges::reverse(axes);
  return mapped_tensor(bytes, header.end(), gathered(shape, axes), type->second).permute(axes);
}

std::optional<Strings> read_npy_text(const Mapping& bytes, const std::string& where) {
  const Header header(bytes.view(), where);
  const std::string type = header.type();
  const bool is_wide = type.starts_with('U');
  const int64_t letters = is_wide || type.starts_with('S') ? parse_integer(type.substr(1)).value_or(0) : 0;
  if (letters < 1 || letters > std::ssize(bytes.view())) return std::nullopt;
  const Indices shape = header.shape(letters * (is_wide ? sizeof(gunichar) : 1));
  if (shape.size() != 1) return std::nullopt;
  Strings texts;
  if (!is_wide) {
    for (int64_t row = 0; row < shape[0]; ++row) {
      const std::string_view text = bytes.view().substr(header.end() + row * letters, letters);
      texts.emplace_back(text.substr(0, text.find('\0')));
    }
    return texts;
  }
  for (const at::Tensor& row : mapped_tensor(bytes, header.end(), {shape[0], letters}, at::kUInt32).unbind()) {
    const std::unique_ptr<gchar, decltype(&g_free)> text(
        g_ucs4_to_utf8(row.data_ptr<uint32_t>(), letters, nullptr, nullptr, nullptr), g_free);
    if (!text) throw damaged_file(where);
    texts.emplace_back(text.get());
  }
  return texts;
}

}  // namespace unseen
