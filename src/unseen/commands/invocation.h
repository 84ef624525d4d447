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
  /// For a command that runs another on the ranks that it has joined.
  Invocation(const std::string& name, Ranks joined);
  Invocation(const Invocation&) = delete;
  Invocation& operator=(const Invocation&) = delete;

  const CommandInfo& info() const { return *info_; }
  /// The command's own options, and those that commands share.
  const Fields& fields() const { return fields_; }

  Fields& fields() { return fields_; }
  LiveObjects& live() { return context_.live; }

  /// Makes `--ranks auto` join the other ranks of a launcher. A program that calls the library may do so in one rank
  /// alone, which must not then wait for the others.
  void join_by_default() { joins_by_default_ = true; }
  /// Of several ranks, only the leader shows progress and saves the result.
  const Ranks& ranks() const { return context_.runtime.ranks; }

  /// Throws what would stop `run` at its start.
  void check(const ProgressSink& progress);
  Result run(const ProgressSink& progress);
  /// Writes the folder that `out` names, if it names one, and returns the path of the report. Ranks end together here.
  std::optional<fs::path> save(const Result& result) const;

 private:
  void prepare(const ProgressSink& progress);
  /// Finds the other ranks, and divides each machine among those that are on it.
  void claim_hardware();
  /// If `work` throws, so do the other ranks.
  void in_step(const std::function<void()>& work) const;

  const CommandInfo* info_;
  std::unique_ptr<Command> command_;
  Fields fields_;
  Context context_;
  std::string out_;
  int64_t seed_ = 0;
  int64_t threads_ = 0;
  std::string ranks_ = "auto";
  bool joins_by_default_ = false;
  bool is_nested_ = false;
  std::optional<OutputFolder> folder_;
};

}  // namespace unseen
