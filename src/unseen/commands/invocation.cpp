#include "unseen/commands/invocation.h"

#include <torch/headeronly/version.h>

#include <chrono>

#include "unseen/core/device.h"
#include "unseen/core/embedded.h"
#include "unseen/core/format.h"

namespace unseen {
namespace {

const CommandInfo* find_command(const std::string& name) {
  Strings names;
  for (const CommandInfo& info : commands()) {
    if (info.name == name) return &info;
    names.push_back(info.name);
  }
  throw Error("", sformat("there is no command '{}'", name),
              suggestion(name, names) + "the commands are " + listed(names, names.size()));
}

}  // namespace

const std::vector<CommandInfo>& commands() {
  static const std::vector<CommandInfo> all = {
      layers_command(),    features_command(),   evaluate_command(), shift_command(),
      ood_command(),       anomaly_command(),    detect_command(),   corrupt_command(),
      replicate_command(), duplicates_command(), sample_command(),   finetune_command(),
      study_command(),     cut_command(),        cache_command(),    list_command()};
  return all;
}

Invocation::Invocation(const std::string& name) : info_(find_command(name)), command_(info_->make()) {
  if (!info_->files.empty()) {
    fields_.add("out", &out_, "Folder for result.json, CSV tables, SVG charts and report.html").shown_as("DIR");
  }
  command_->describe(fields_);
  if (info_->needs == Needs::nothing) return;
  if (info_->needs == Needs::model) context_.pass.describe(fields_);
  fields_.add("seed", &seed_, "Seed of every random choice");
  fields_.add("threads", &threads_, "By default, as many as there are CPUs to use").between(0, 1024);
}

void Invocation::prepare(const ProgressSink& progress) {
  fields_.validate();
  if (out_.empty()) out_ = command_->usual_out();
  if (!out_.empty()) folder_.emplace(out_, info_->name, info_->files);
  context_.runtime = {threads_ > 0 ? threads_ : available_cpus(), static_cast<uint64_t>(seed_), progress};
  const PassOptions& pass = context_.pass;
  if (info_->needs == Needs::model)
    context_.runtime.device = open_device(pass.device == "auto" && pass.precision == "int8" ? "cpu" : pass.device);
  context_.out = out_;
}

void Invocation::check(const ProgressSink& progress) {
  prepare(progress);
  command_->check(context_);
}

Result Invocation::run(const ProgressSink& progress) {
  const auto start = std::chrono::steady_clock::now();
  const OperatorThreads alone(1);  // Runtime::for_each provides the parallelism.
  prepare(progress);

  Result result = command_->run(context_);
  result.command = info_->name;
  if (folder_) result.complete();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  Json options = fields_.values();
  options.erase("out");  // Repeating a run from its options must not write over it.
  result.run.update({{"seed", seed_},
                     {"threads", context_.runtime.threads},
                     {"seconds", std::round(elapsed.count() * 100) / 100},
                     {"version", embedded::version},
                     {"torch_version", TORCH_VERSION},
                     {"options", options}});
  return result;
}

std::optional<fs::path> Invocation::save(const Result& result) const {
  if (!folder_) return std::nullopt;
  folder_->save(result);
  return folder_->report();
}

}  // namespace unseen
