#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "unseen/core/error.h"

namespace unseen {

namespace fs = std::filesystem;

/// An Error for the system call that has just failed: "cannot <action>: <what errno says>".
Error system_failure(const fs::path& path, std::string_view action);

/// The Error for a file whose content breaks its own format.
Error damaged_file(const fs::path& path);
/// Throws if a packed file claims to unpack to more than it could, or than is allowed.
void require_unpackable(const fs::path& path, double bytes);
/// Throws if these bytes are what git leaves in place of a large file.
void refuse_lfs_pointer(const fs::path& path, std::string_view bytes);

/// An open file, closed on destruction.
class File {
 public:
  /// `flags` are those of open(2). Anything but a regular file is refused, since reading a pipe may never end.
  File(fs::path path, int flags);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  int descriptor() const { return descriptor_; }
  size_t size() const;
  void write(std::string_view bytes, bool interruptible = true) const;

 private:
  fs::path path_;
  int descriptor_;
};

/// Tells whether a file has been written to. Putting another in its place, which spares its mappings, is no change.
class WatchedFile {
 public:
  explicit WatchedFile(fs::path path);
  /// Throws if it has.
  void require_unchanged() const;

 private:
  fs::path path_;
  std::array<int64_t, 4> stamp_;  ///< Its inode, its size and the time of its last change.
};

/// Memory that is backed by a file. Changes to it never reach a file that the user can see.
struct Mapping {
  std::shared_ptr<char> data;
  size_t size = 0;

  std::string_view view() const { return {data.get(), size}; }
};

Mapping map_file(const fs::path& path);
/// Zeroed space in a nameless file under TMPDIR, which the system pages out as needed. The space is reserved at once.
Mapping map_scratch(size_t size);

/// Space on the heap, or from `map_scratch` if it is large.
Mapping allocate_bytes(size_t size);

/// The whole file. One that is larger than `limit` bytes is refused.
std::string read_file(const fs::path& path, size_t limit);

/// The folder or file that an environment variable names, with a leading "~" expanded.
std::optional<fs::path> path_variable(const char* name);
/// The folder in which the user's programs keep their caches.
fs::path user_caches();

void create_folder(const fs::path& folder);

/// A file that appears under its name whole or not at all. Its folder is created.
class AtomicFile {
 public:
  explicit AtomicFile(const fs::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit();
  /// Writes and commits, even after an interrupt. It does not wait for the disk, so a power cut may damage the file.
  void commit_in_haste(std::string_view bytes);

 private:
  void rename_draft() const;

  fs::path path_;
  fs::path draft_;
  File file_;
};

void write_file(const fs::path& path, std::string_view bytes);

/// Removes the drafts that a killed process left in a folder: all, if the caller alone writes there, or else those that
/// have lain idle for that long.
void remove_drafts(const fs::path& folder, std::chrono::hours idle = {});

/// Throws now what writing `path` would throw after a long run.
void require_writable(const fs::path& path);

}  // namespace unseen
