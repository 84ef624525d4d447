#pragma once

#include <memory>
#include <optional>
#include <string>

#include "unseen/core/files.h"
#include "unseen/core/progress.h"

namespace unseen {

/// The files of one checkpoint: a local folder, or one commit of a hub model.
class Repository {
 public:
  virtual ~Repository() = default;

  /// A local path to that file, downloaded if need be; nothing if the checkpoint has no such file.
  virtual std::optional<fs::path> find(const std::string& file) = 0;
  /// An Error for a file that `find` did not give and that is needed.
  virtual Error missing(const std::string& file, const std::string& remedy) const = 0;
  /// The commit; empty for a local folder.
  virtual std::string revision() const = 0;
};

/// `name` is a folder, or a hub id with an optional revision: "owner/name@revision".
std::unique_ptr<Repository> open_repository(const std::string& name, const ProgressSink& progress);

}  // namespace unseen
