#include "unseen/core/format.h"
#include "unseen/formats/npy.h"
#include "unseen/formats/shape_readers.h"

namespace unseen {
namespace {

/// Further columns hold normals or colours.
Shape read_point_array(const fs::path& path) {
  constexpr int64_t most_columns = 12;
  at::Tensor array = read_npy(map_file(path), path);
  if (array.dim() == 2 && array.size(1) > most_columns) array = array.t();
  if (array.dim() != 2 || array.size(1) < 3 || array.size(1) > most_columns)
    throw Error(path, c10::str("its array has shape ", array.sizes()), "save one cloud in it, as [points, 3]");
  Shape shape;
  shape.vertices.resize(array.size(0));
  const std::vector<double> values = to_vector<double>(array.slice(1, 0, 3));
  for (size_t i = 0; i < values.size(); ++i) shape.vertices[i / 3][i % 3] = values[i];
  return shape;
}

}  // namespace

bool has_shape_extension(std::string_view name) {
  static const Strings formats = {"off", "ply", "obj", "xyz", "npy"};
  return contains(formats, extension_of(name));
}

Shape read_shape(const fs::path& path, const std::string& bytes) {
  if (!has_shape_extension(path.native()))
    throw Error(path, "it is not named as a point cloud or a mesh is", "give OFF, PLY, OBJ, XYZ or npy files");
  refuse_lfs_pointer(path, bytes);
  const std::string format = extension_of(path.native());
  Shape shape = bytes.empty()     ? Shape()
                : format == "npy" ? read_point_array(path)
                : format == "xyz" ? read_point_table(path)
                : format == "off" ? read_off(path)
                : format == "obj" ? read_obj(path)
                                  : read_ply(path, bytes);
  if (shape.vertices.empty()) throw Error(path, "it holds no points", "replace or remove the file");
  const auto is_finite = [](double value) { return std::isfinite(value); };
  if (!std::ranges::all_of(shape.vertices, [&](const auto& vertex) { return std::ranges::all_of(vertex, is_finite); }))
    throw Error(path, "some of its coordinates are NaN or infinite", "remove those points");
  const auto is_stray = [&](const auto& corners) { return std::ranges::max(corners) >= shape.vertices.size(); };
  if (std::ranges::any_of(shape.triangles, is_stray)) throw damaged_file(path);
  return shape;
}

}  // namespace unseen
