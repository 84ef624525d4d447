#include "unseen/commands/invocation.h"

#include <torch/headeronly/version.h>
#include <unistd.h>

#include <chrono>

#include "unseen/core/device.h"
#include "unseen/core/embedded.h"
#include "unseen/core/format.h"
#include "unseen/core/interrupt.h"
#include "unseen/report/wording.h"

namespace unseen {

const CommandInfo& find_command(const std::string& name) {
  Strings names;
  for (const CommandInfo& info : commands()) {
    if (info.name == name) return info;
    names.push_back(info.name);
  }
  throw Error("", sformat("there is no command '{}'", name),
              suggestion(name, names) + "the commands are " + listed(names, names.size()));
}

const std::vector<CommandInfo>& commands() {
  static const std::vector<CommandInfo> all = {
      audit_command(),      layers_command(),  features_command(), evaluate_command(), shift_command(),
      ood_command(),        anomaly_command(), detect_command(),   corrupt_command(),  replicate_command(),
      duplicates_command(), sample_command(),  finetune_command(), adapt_command(),    prompt_command(),
      multimodal_command(), study_command(),   cut_command(),      cache_command(),    list_command()};
  return all;
}

Invocation::Invocation(const std::string& name) : info_(&find_command(name)), command_(info_->make()) {
  if (!info_->files.empty()) {
    fields_.add("out", &out_, "Folder for result.json, CSV tables, SVG charts and report.html").shown_as("DIR");
  }
  command_->describe(fields_);
  if (info_->needs == Needs::nothing) return;
  if (info_->needs == Needs::model) context_.pass.describe(fields_);
  fields_.add("seed", &seed_, "Seed of every random choice");
  fields_.add("threads", &threads_, "By default, as many as there are CPUs to use").between(0, 1024);
  fields_.add("ranks", &ranks_, "Under torchrun or srun, whether all share the work; auto is all, but one from Python")
      .one_of({"auto", "all", "one"});
}

Invocation::Invocation(const std::string& name, Ranks joined) : Invocation(name) {
  context_.runtime.ranks = std::move(joined);
  is_nested_ = true;
}

void Invocation::claim_hardware() {
  Runtime& runtime = context_.runtime;
  const bool joins = info_->needs != Needs::nothing && (ranks_ == "all" || (ranks_ == "auto" && joins_by_default_));
  if (const std::optional<Launch> launch = joins && !is_nested_ ? Launch::find() : std::nullopt)
    runtime.ranks = Ranks::join(*launch);
  Json options = fields_.values();
  options.erase("threads");
  ranks().require_same("commands or options", info_->name + dump_json(options));

  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), HOST_NAME_MAX);
  const std::vector<Json> places = ranks().gather(Json::array({host.data(), cpu_identity()}));
  const auto own = places.begin() + ranks().rank();
  runtime.threads = threads_ > 0 ? threads_ : std::max<int64_t>(available_cpus() / std::ranges::count(places, *own), 1);
  if (info_->needs != Needs::model) return;
  const PassOptions& pass = context_.pass;
  runtime.device =
      open_device(pass.device == "auto" && pass.precision == "int8" ? "cpu" : pass.device,
                  std::count_if(places.begin(), own, [&](const Json& place) { return place[0] == (*own)[0]; }));
}

void Invocation::prepare(const ProgressSink& progress) {
  fields_.validate();
  if (out_.empty()) out_ = command_->usual_out();
  claim_hardware();
  if (!out_.empty() && ranks().leads()) folder_.emplace(out_, info_->name, info_->files);
  context_.runtime.seed = seed_;
  const auto worded = [progress, has_clouds = context_.has_clouds](ProgressState state) {
    if (*has_clouds && state.unit == "image") state.unit = "cloud";
    progress(state);
  };
  context_.runtime.progress = ranks().leads() && progress ? worded : ProgressSink();
  context_.out = out_;
}

void Invocation::in_step(const std::function<void()>& work) const {
  if (is_nested_) return work();
  const auto in_this_rank = [&](const Error& error) {
    return Error(sformat("rank {} of {}", ranks().rank(), ranks().size()), error.what(), error.remedy());
  };
  try {
    work();
  } catch (const Interrupted&) {
    if (const std::optional<Error> trouble = ranks().leave(/*succeeded=*/false)) throw in_this_rank(*trouble);
    throw;
  } catch (const Error& error) {
    ranks().leave(/*succeeded=*/false);
    if (ranks().size() > 1) throw in_this_rank(error);
    if (*context_.has_clouds) throw Error("", speaking_of_clouds(error.what()), speaking_of_clouds(error.remedy()));
    throw;
  } catch (...) {
    ranks().leave(/*succeeded=*/false);
    throw;
  }
}

void Invocation::check(const ProgressSink& progress) {
  in_step([&] {
    prepare(progress);
    command_->check(context_);
  });
}

Result Invocation::run(const ProgressSink& progress) {
  const auto start = std::chrono::steady_clock::now();
  const OperatorThreads alone(1);  // Runtime::for_each provides the parallelism.
  Result result;
  in_step([&] {
    prepare(progress);
    result = command_->run(context_);
    if (folder_) result.complete();
  });
  if (*context_.has_clouds) speak_of_clouds(result);
  result.command = info_->name;
  result.ranks = ranks().size();

  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  Json options = fields_.values();
  options.erase("out");  // Repeating a run from its options must not write over it.
  options.update(result.run.value("options", Json::object()));
  result.run.erase("options");
  result.run.update({{"seed", options.value("seed", seed_)},
                     {"threads", context_.runtime.threads},
                     {"seconds", std::round(elapsed.count() * 100) / 100},
                     {"version", embedded::version},
                     {"torch_version", TORCH_VERSION},
                     {"options", options}});
  return result;
}

std::optional<fs::path> Invocation::save(const Result& result) const {
  in_step([&] {
    if (folder_) folder_->save(result);
    if (const std::optional<Error> trouble = is_nested_ ? std::nullopt : ranks().leave(/*succeeded=*/true))
      throw Error(*trouble);
  });
  return folder_ ? std::optional(folder_->report()) : std::nullopt;
}

}  // namespace unseen
