#pragma once

#include <set>
#include <string>
#include <vector>

#include "unseen/core/files.h"

namespace unseen {

/// Where cached features lie. Each file is written once, under a name that ends in the digest of its content, and its
/// time is that of its last use. So processes share the folder without locks, and damage always shows.
class CacheFolder {
 public:
  struct Entry {
    fs::path path;
    std::string shelf;
    std::string digest;
    int64_t bytes = 0;
    fs::file_time_type used;
  };

  /// From UNSEEN_CACHE_DIR and UNSEEN_CACHE_SIZE.
  CacheFolder();

  const fs::path& path() const { return path_; }
  int64_t limit() const { return limit_; }

  /// The least recently used first. Files that are not ours are never listed, and so never removed.
  std::vector<Entry> entries() const;
  /// Makes room by removing old entries other than those `in_use`. Throws if there is none, or if it cannot write.
  fs::path add(const std::string& shelf, std::string_view content, const std::set<fs::path>& in_use) const;

  void remove_abandoned_drafts() const;

 private:
  fs::path path_;
  int64_t limit_;
};

}  // namespace unseen
