#include "unseen/formats/hdf5.h"

#include "unseen/core/text.h"

bool unseen::has_hdf5_extension(const fs::path& path) {
  return contains(Strings{".h5", ".hdf5"}, folded(path.extension().string()));
}

#ifdef UNSEEN_HDF5
#include <hdf5.h>

#include <mutex>

namespace unseen {
namespace {

/// The library serves one thread at a time.
std::unique_lock<std::mutex> claim_library() {
  static std::mutex mutex;
  std::unique_lock lock(mutex);
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  H5PLset_loading_state(0);  // A file may ask for filters that are programs.
  return lock;
}

/// Anything that the library has opened. If it could not, the file is damaged.
class Handle {
 public:
  Handle(hid_t id, const fs::path& path) : id_(id) {
    if (id < 0) throw damaged_file(path);
  }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { H5Idec_ref(id_); }

  operator hid_t() const { return id_; }  // NOLINT(google-explicit-constructor): it stands for the id.

 private:
  hid_t id_;
};

Handle open_file(const fs::path& path) {
  refuse_lfs_pointer(path, map_file(path).view());
  return {H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT), path};
}

Indices shape_of(hid_t array, const fs::path& path) {
  std::array<hsize_t, H5S_MAX_RANK> sizes{};
  const int rank = H5Sget_simple_extent_dims(Handle(H5Dget_space(array), path), sizes.data(), nullptr);
  double bytes = sizeof(float);
  for (const hsize_t size : std::span(sizes).first(std::max(rank, 0))) bytes *= std::max<double>(size, 1);
  require_unpackable(path, bytes);
  return {sizes.begin(), sizes.begin() + std::max(rank, 0)};
}

}  // namespace

std::map<std::string, Indices> hdf5_shapes(const fs::path& path) {
  const auto claim = claim_library();
  const Handle file = open_file(path);
  Strings names;
  const auto collect = [](hid_t /*group*/, const char* name, const H5L_info_t* link, void* found) {
    if (link->type == H5L_TYPE_HARD) static_cast<Strings*>(found)->emplace_back(name);
    return 0;
  };
  if (H5Literate(file, H5_INDEX_NAME, H5_ITER_INC, nullptr, collect, &names) < 0) throw damaged_file(path);
  std::map<std::string, Indices> shapes;
  for (const std::string& name : names) {
    const Handle item(H5Oopen(file, name.c_str(), H5P_DEFAULT), path);
    if (H5Iget_type(item) != H5I_DATASET) continue;
    const Handle storage(H5Dget_create_plist(item), path);
    if (H5Pget_external_count(storage) == 0 && H5Pget_layout(storage) != H5D_VIRTUAL)
      shapes[name] = shape_of(item, path);
  }
  return shapes;
}

at::Tensor read_hdf5(const fs::path& path, const std::string& name) {
  const auto claim = claim_library();
  const Handle file = open_file(path);
  const Handle array(H5Dopen2(file, name.c_str(), H5P_DEFAULT), path);
  const Indices shape = shape_of(array, path);
  at::Tensor values =
      mapped_tensor(allocate_bytes(c10::multiply_integers(shape) * sizeof(float)), 0, shape, at::kFloat);
  if (H5Dread(array, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data_ptr()) < 0) {
    throw Error(path, "its '" + name + "' is damaged, is not numbers, or is packed by a filter other than gzip",
                "save it again, as plain numbers");
  }
  return values;
}

std::string hdf5_bytes(const NamedTensors& tensors) {
  const auto claim = claim_library();
  const fs::path name = "in memory";
  const Handle access(H5Pcreate(H5P_FILE_ACCESS), name);
  H5Pset_fapl_core(access, /*increment=*/1 << 20, /*backing_store=*/false);
  const Handle file(H5Fcreate(name.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access), name);
  const Handle timeless(H5Pcreate(H5P_DATASET_CREATE), name);
  H5Pset_obj_track_times(timeless, false);
  for (const auto& [key, tensor] : tensors) {
    const std::vector<hsize_t> sizes(tensor.sizes().begin(), tensor.sizes().end());
    const Handle space(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr), name);
    const hid_t type = tensor.is_floating_point() ? H5T_NATIVE_FLOAT : H5T_NATIVE_INT64;
    const Handle array(H5Dcreate2(file, key.c_str(), type, space, H5P_DEFAULT, timeless, H5P_DEFAULT), name);
    TORCH_CHECK(H5Dwrite(array, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, bytes_of(tensor).data()) >= 0);
  }
  TORCH_CHECK(H5Fflush(file, H5F_SCOPE_GLOBAL) >= 0);
  std::string bytes(std::max<ssize_t>(H5Fget_file_image(file, nullptr, 0), 0), '\0');
  TORCH_CHECK(H5Fget_file_image(file, bytes.data(), bytes.size()) > 0);
  return bytes;
}

}  // namespace unseen
#else
namespace unseen {
namespace {

Error left_out(const fs::path& path) { return {path, "this build has no HDF5", "build with -DUNSEEN_HDF5=ON"}; }

}  // namespace

std::map<std::string, Indices> hdf5_shapes(const fs::path& path) { throw left_out(path); }
at::Tensor read_hdf5(const fs::path& path, const std::string& /*name*/) { throw left_out(path); }
std::string hdf5_bytes(const NamedTensors& /*tensors*/) { throw left_out(""); }

}  // namespace unseen
#endif
