#pragma once

#include "unseen/data/corruptions/corruption.h"
#include "unseen/data/listing.h"

/// The HDF5 files of ModelNet40 and of ModelNet-C.
namespace unseen::modelnet {

constexpr const char* clean_file = "clean.h5";
/// Beside the arrays, with a class on each line.
constexpr const char* names_file = "shape_names.txt";

/// "jitter_0.h5" for severity 1.
std::string file_of(const Condition& condition);
/// The reverse, in any letter case. It has no corruption if the file is not named so.
Condition condition_of(const fs::path& file);

/// Whether the clouds could be the benchmark's, by their number and that of their classes.
inline bool is_test_set(const Catalog& data) {
  return data.holds_clouds && data.size() == 2468 && data.classes.size() == 40;
}

/// An HDF5 file, or a folder of nothing but such data. Nothing for any other `source`.
std::optional<Listing> list(const fs::path& source);

/// `clouds` is [count, points, 3]. The file also says with which `seed` it was made.
std::string file_bytes(const at::Tensor& clouds, const Indices& labels, uint64_t seed);

}  // namespace unseen::modelnet
