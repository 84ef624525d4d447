#include <set>

#include "unseen/commands/command.h"
#include "unseen/commands/prompt/report.h"
#include "unseen/core/format.h"
#include "unseen/models/clip/classifier.h"
#include "unseen/models/clip/coop_file.h"
#include "unseen/train/options.h"

namespace unseen {
namespace prompt {
namespace {

/// One call of the command, from the options to the Result.
class Job {
 public:
  Job(PromptOptions options, const Context& context)
      : options_(std::move(options)), context_(context), checkpoint_(open_clip()), source_(*checkpoint_.clip()) {}

  Result operator()() {
    // What MODEL has learned is tested like anything loaded, beside the zero-shot of its towers.
    std::optional<clip::Prompts> given = std::exchange(source_.prompts, std::nullopt);
    const bool is_given = !options_.load.empty() || (given && options_.methods.empty());
    if (!is_given) given.reset();
    const Strings methods = is_given ? Strings() : methods_to_train();
    require_use_for_options(methods, is_given);
    const clip::Prompts zero_shot = clip::zero_shot(options_.inputs.model_options.templates);
    require_only_these_runs(methods);
    Task task(options_, /*trains=*/!methods.empty(), context_);
    const Towers towers = load_towers();
    if (!options_.load.empty()) given = load(task, towers);
    if (given) {
      require_fit(*given, task, towers);
      task.leave_out(given->shots, context_);
      if (given->shots.empty() && given->method != "zero-shot")
        task.notes.emplace_back(
            "The prompts do not say which images they were learned on, so make sure that none is tested on.");
    }
    for (const TestSet& set : task.sets) {
      const clip::TextHead fits(towers.reader, zero_shot, set.classes.names);
      for (const std::string& method : methods) {
        if (method != "probe") ContextRun{method, options_, task.classes, towers}.check(set.classes);
      }
    }

    const Examiner examiner(task, towers, zero_shot, context_);
    std::vector<Entry> entries = {{"zero-shot"}};
    examiner.examine({zero_shot}, entries.back());
    if (given) examiner.examine({*given}, entries.emplace_back(Entry{given->method}));
    for (const std::string& method : methods) {
      entries.push_back({method});
      for (int64_t repeat = 0; repeat < options_.seeds; ++repeat)
        examiner.examine(learn(method, repeat, task, towers), entries.back());
    }
    Result result = report(options_, task, examiner.features, entries, *towers.reader, context_.runtime.seed);
    save(entries, task, towers, result);
    return result;
  }

 private:
  Checkpoint open_clip() const {
    Inputs inputs = options_.inputs;
    inputs.model_options.labels = inputs.model_options.templates = "";  // The image tower needs no head.
    Checkpoint checkpoint = context_.checkpoint(inputs);
    if (!checkpoint.clip())
      throw Error(inputs.model, "it is not CLIP, so it reads no prompts", "give, say, openai/clip-vit-base-patch32");
    return checkpoint;
  }

  Strings methods_to_train() const {
    Strings methods = options_.methods.empty() ? Strings{"coop"} : distinct(options_.methods);
    std::erase(methods, "zero-shot");
    return methods;
  }

  void require_use_for_options(const Strings& methods, bool is_given) const {
    if (options_.has_targets() == options_.targets.empty()) {
      throw Error("--target", "it goes with the protocols cross-dataset and domain-generalization",
                  "give one of those and --target NAME=DATA, or neither");
    }
    const bool has_coop = contains(methods, "coop");
    const bool has_context = has_coop || contains(methods, "cocoop");
    const Json changed = changed_options(options_.learning);
    for (const auto& [name, value] : changed.items()) {
      const bool is_used = name == "position"         ? has_coop || !options_.load.empty()
                           : name == "class_specific" ? has_coop
                                                      : has_context;
      if (!is_used)
        throw Error(Field{name}.flag(),
                    is_given ? "the prompts are given, so nothing is trained" : "no method that runs has a use for it",
                    "leave it out");
    }
    if (options_.learning.class_specific && (options_.halves_classes() || options_.protocol == "cross-dataset")) {
      throw Error("--class-specific",
                  "a context for each class serves no other classes, and this protocol tests on others",
                  "leave it out, or use few-shot or domain-generalization");
    }
    if (options_.learning.lr == 0) throw Error("--lr", "at 0 nothing is learned", "give more, or leave it out");
    if (options_.learning.steps > 0 && options_.learning.epochs > 0)
      throw Error("--steps", "it stands in place of --epochs", "give only one of the two");
    if (has_context) TrainOptions().validate(context_.pass.precision);
  }

  Towers load_towers() const {
    const std::shared_ptr<clip::Reader> reader = source_.reader();
    if (!context_.runtime.device.is_cpu()) move_tensors(reader->tower.tensors(), context_.runtime.device);
    return {context_.load(checkpoint_), reader};
  }

  clip::Prompts load(const Task& task, const Towers& towers) const {
    if (std::optional<clip::Prompts> ours = clip::find_prompts(options_.load)) return *ours;
    if (fs::is_directory(options_.load))
      throw Error(options_.load, "it holds no prompts of ours",
                  "give the file itself, such as prompt_learner/model.pth.tar-200");
    return clip::read_coop_file(options_.load, options_.learning.position, *towers.reader, task.classes.names,
                                task.classes.labels);
  }

  void require_fit(const clip::Prompts& given, const Task& task, const Towers& towers) const {
    towers.reader->require_fit(given);
    if (!options_.methods.empty() && distinct(options_.methods) != Strings{given.method})
      throw Error(given.file, sformat("it holds prompts of {}", given.method), "leave out --method");
    if (options_.learning.position != "end" && options_.learning.position != given.position)
      throw Error(given.file, sformat("it says that the name goes at the {}", given.position), "leave out --position");
    // A file of the authors' code does not name its classes, and has taken those of the first set.
    const bool has_new_set = options_.halves_classes() && given.method != "zero-shot";
    const Strings known = has_new_set ? among(task.sets[1].classes.labels, given.classes) : Strings();
    if (!known.empty()) {
      throw Error(given.file, sformat("it was learned on {}, which this protocol would score as new", listed(known, 5)),
                  "give the DATA and the protocol that it was learned with");
    }
    for (const TestSet& set : given.is_linear() ? std::span(task.sets).first(1) : task.sets) {
      if (!given.is_fixed() || !places_in(given, set.classes).empty()) continue;
      throw Error(given.file,
                  sformat("it serves only {}, and not the classes of '{}'", listed(given.classes, 5), set.name),
                  "test it on its own classes");
    }
  }

  std::string folder_of(const std::string& method, int64_t repeat) const {
    return sformat("runs/{}-seed-{}", method, context_.runtime.seed + repeat);
  }

  /// A new result takes the place of the last, whose prompts may have taken hours to learn.
  void require_only_these_runs(const Strings& methods) const {
    if (context_.out.empty()) return;
    std::set<fs::path> planned;
    for (const std::string& method : methods) {
      for (int64_t repeat = 0; repeat < options_.seeds; ++repeat)
        planned.insert(context_.out / folder_of(method, repeat));
    }
    std::error_code absent;
    for (const fs::path& run : fs::directory_iterator(context_.out / "runs", absent)) {
      if (planned.contains(run) || !fs::exists(run / clip::prompts_file, absent)) continue;
      throw Error(run, "this command would not repeat that run, and its prompts would be lost",
                  "choose another --out, or remove that folder");
    }
  }

  Learned learn(const std::string& method, int64_t repeat, const Task& task, const Towers& towers) const {
    Context context = context_;
    context.runtime.seed += repeat;
    const ContextRun run = {method, options_, task.classes, towers};
    Learned learned =
        method == "probe"
            ? fit_probe(task.draws[repeat], towers, context)
            : run(task.draws[repeat], context.out.empty() ? fs::path() : context.out / folder_of(method, repeat),
                  sformat("Training {}, run {} of {}", method, repeat + 1, options_.seeds), context);
    learned.prompts.classes = task.classes.labels;
    learned.prompts.shots = task.draws[repeat].digests;
    return learned;
  }

  void save(const std::vector<Entry>& entries, const Task& task, const Towers& towers, Result& result) const {
    result.values["prompts"] = nullptr;
    if (context_.out.empty()) return;
    const at::Tensor witness = towers.reader->witness();
    const auto bytes_of = [&](clip::Prompts prompts) {
      if (prompts.classes.empty()) prompts.classes = task.classes.labels;
      prompts.backbone = absolute_if_local(checkpoint_.towers());
      prompts.witness = witness;
      return prompts.bytes();
    };
    result.files[sformat("prompts/{}", clip::prompts_file)] =
        bytes_of(entries[entries.size() > 1 ? 1 : 0].runs.front().prompts);
    for (const Entry& entry : std::span(entries).subspan(1)) {
      for (int64_t repeat = 0; const Learned& run : entry.runs) {
        if (!run.prompts.file.empty()) continue;
        result.files[sformat("splits/seed-{}.json", context_.runtime.seed + repeat)] =
            task.split_file(task.draws[repeat]);
        result.files[sformat("{}/{}", folder_of(entry.method, repeat++), clip::prompts_file)] = bytes_of(run.prompts);
      }
    }
    const std::string saved = context_.out / "prompts";
    result.values["prompts"] = saved;
    result.verdict += sformat(" The prompts are in {}, which other commands take as MODEL.", saved);
  }

  PromptOptions options_;
  const Context& context_;
  Checkpoint checkpoint_;
  clip::Source& source_;
};

class PromptCommand final : public Command {
 public:
  void describe(Fields& fields) override { options_.describe(fields); }
  Result run(Context& context) const override { return Job(options_, context)(); }

 private:
  PromptOptions options_;
};

}  // namespace
}  // namespace prompt

CommandInfo prompt_command() {
  return {
      .name = "prompt",
      .summary = "Classify with CLIP's text, and learn prompts from a few images of each class",
      .example =
          "unseen prompt openai/clip-vit-base-patch32 photos/ --method cocoop --protocol base-to-new --out learned/",
      .files = {"methods.csv", "runs.csv", "classes.csv", "words.csv", "skipped.csv", "charts/loss.svg",
                "prompts/prompts.safetensors"},
      .make = make_command<prompt::PromptCommand>};
}

}  // namespace unseen
