#pragma once

#include <charconv>
#include <cmath>

#include "unseen/formats/shape.h"

/// The parts of `read_shape`, which checks what they give. They are our own because Assimp's make up the rest of a file
/// that is cut short.
namespace unseen {

Shape read_off(const fs::path& path);
Shape read_obj(const fs::path& path);
Shape read_ply(const fs::path& path, std::string_view bytes);
/// Text with a point on each line: its first three numbers, or those under a header's x, y and z.
Shape read_point_table(const fs::path& path);

/// Takes text apart from its start. Where it lacks what is asked for, the file is damaged.
struct Words {
  /// Empty at the end.
  std::string_view word() {
    const auto is_space = [](char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); };
    const char* first = std::ranges::find_if_not(rest, is_space);
    const char* end = std::find_if(first, rest.end(), is_space);
    rest = {end, rest.end()};
    return {first, end};
  }

  /// The next one that is not empty, without any comment.
  Words line() {
    while (!rest.empty()) {
      const std::string_view whole = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(std::min(whole.size() + 1, rest.size()));
      const Words own = {whole.substr(0, whole.find('#')), path};
      if (!Words(own).word().empty()) return own;
    }
    return {{}, path};
  }

  double number() {
    std::string_view text = word();
    if (text.starts_with('+')) text.remove_prefix(1);
    double value = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    if (error != std::errc() || end != text.end()) throw damaged_file(*path);
    return value;
  }

  uint32_t count() { return as_count(number()); }

  uint32_t as_count(double value) const {
    if (value < 0 || value > UINT32_MAX || value != std::floor(value)) throw damaged_file(*path);
    return static_cast<uint32_t>(value);
  }

  std::string_view rest;
  const fs::path* path;
};

/// As a fan of triangles.
inline void add_polygon(const std::vector<uint32_t>& corners, Shape& shape) {
  for (size_t i = 2; i < corners.size(); ++i) shape.triangles.push_back({corners[0], corners[i - 1], corners[i]});
}

}  // namespace unseen
