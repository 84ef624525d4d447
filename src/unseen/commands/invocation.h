#pragma once

#include <optional>

#include "unseen/commands/command.h"
#include "unseen/report/output_folder.h"

namespace unseen {

/// One use of a command, as any front end drives it: set the fields, run, show the Result, save it.
class Invocation {
 public:
  /// Throws, naming the commands, if there is none of that name.
  explicit Invocation(const std::string& name);
  Invocation(const Invocation&) = delete;
  Invocation& operator=(const Invocation&) = delete;

  const CommandInfo& info() const { return *info_; }
  /// The command's own options, and those that commands share.
  const Fields& fields() const { return fields_; }

  Fields& fields() { return fields_; }
  LiveObjects& live() { return context_.live; }

  /// Throws what would stop `run` at its start.
  void check(const ProgressSink& progress);
  Result run(const ProgressSink& progress);
  /// Writes the folder that `out` names, if it names one, and returns the path of the report.
  std::optional<fs::path> save(const Result& result) const;

 private:
  void prepare(const ProgressSink& progress);

  const CommandInfo* info_;
  std::unique_ptr<Command> command_;
  Fields fields_;
  Context context_;
  std::string out_;
  int64_t seed_ = 0;
  int64_t threads_ = 0;
  std::optional<OutputFolder> folder_;
};

}  // namespace unseen
