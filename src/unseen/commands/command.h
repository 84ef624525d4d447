#pragma once

#include <memory>
#include <string>
#include <vector>

#include "unseen/commands/context.h"
#include "unseen/report/result.h"

namespace unseen {

/// A command's options, and what it does with them.
class Command {
 public:
  virtual ~Command() = default;

  virtual void describe(Fields& fields) = 0;
  /// Throws now what would stop `run` at its start, for callers that queue many runs.
  virtual void check(const Context& /*context*/) const {}
  /// The folder to use if `--out` names none.
  virtual std::string usual_out() const { return ""; }
  virtual Result run(Context& context) const = 0;
};

/// Which of the shared options a command takes.
enum class Needs : uint8_t { nothing, threads, model };

struct CommandInfo {
  std::string name;
  std::string summary;
  std::string example;
  Needs needs = Needs::model;
  Strings files;  ///< The tables and charts that `--out DIR` may write. A command with none has no report.
  std::unique_ptr<Command> (*make)() = nullptr;
};

template <class T>
std::unique_ptr<Command> make_command() {
  return std::make_unique<T>();
}

const std::vector<CommandInfo>& commands();
/// Throws, naming the commands, if there is none of that name.
const CommandInfo& find_command(const std::string& name);

CommandInfo audit_command();
CommandInfo layers_command();
CommandInfo features_command();
CommandInfo evaluate_command();
CommandInfo shift_command();
CommandInfo ood_command();
CommandInfo anomaly_command();
CommandInfo detect_command();
CommandInfo corrupt_command();
CommandInfo replicate_command();
CommandInfo duplicates_command();
CommandInfo sample_command();
CommandInfo finetune_command();
CommandInfo adapt_command();
CommandInfo prompt_command();
CommandInfo multimodal_command();
CommandInfo study_command();
CommandInfo cut_command();
CommandInfo cache_command();
CommandInfo list_command();

}  // namespace unseen
