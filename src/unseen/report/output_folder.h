#pragma once

#include <map>
#include <string>

#include "unseen/core/files.h"
#include "unseen/report/result.h"

namespace unseen {

/// The folder that `--out` names. A hidden list of hashes says which files in it we wrote. Only those, and only while
/// unchanged, are ever replaced or removed, and only by the command that wrote them.
class OutputFolder {
 public:
  /// Checks before any work is done that the result can be saved. `files` are the tables and charts that may come.
  OutputFolder(fs::path folder, const std::string& command, const Strings& files);

  /// Writes result.json, report.html, the tables and the charts, and removes what is left of an earlier result.
  void save(const Result& result) const;

  fs::path report() const { return folder_ / "report.html"; }

 private:
  using Hashes = std::map<std::string, Strings>;

  Hashes read_record() const;
  void write_record(const Hashes& record) const;
  bool is_ours(const std::string& name, const Hashes& record) const;
  void require_free(const std::string& name, const Hashes& record) const;

  fs::path folder_;
};

}  // namespace unseen
