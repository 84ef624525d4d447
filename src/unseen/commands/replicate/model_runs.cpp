#include "unseen/commands/replicate/scores.h"
#include "unseen/commands/shift/comparison.h"
#include "unseen/core/format.h"

namespace unseen::replicate {
namespace {

void add_score(const std::string& model, const shift::Side& side, Scores& scores) {
  const Rate rate = side.accuracy();
  Score& score = scores.models.emplace_back(model, model, rate.value, side.labels.size(), rate.interval);
  for (int64_t i = 0; i < side.labels.size(); ++i) {
    const int64_t image = scores.images.emplace(side.name(i), scores.images.size()).first->second;
    score.right.resize(scores.images.size(), -1);
    score.right[image] = static_cast<int8_t>(side.right[i]);
  }
  const Catalog& catalog = side.run->features.catalog;
  Strings notes = catalog.notes;
  if (!catalog.skipped.empty()) notes.push_back(skipped_note(catalog));
  for (const std::string& note : notes) scores.notes.push_back(sformat("{}: {}", short_path(scores.source), note));
}

}  // namespace

std::array<Scores, 2> run_models(const Strings& models, const Inputs& original, const std::string& other,
                                 const Context& context) {
  const SharedData whole = shift::open_whole(original, context);
  const Selection& selection = original.data_options.selection;
  const shift::CleanImages clean = {whole, rows_of(whole, selection.rows(whole->catalog(), context.runtime.seed)),
                                    selection};
  std::vector<shift::ShiftedSet> sets = shift::given_sets(other, original.data_options, context);
  if (sets.size() > 1)
    throw Error(other, "it holds many sets of corrupted images", "give one of them, or use `unseen shift`");
  shift::ShiftedSet& set = sets.front();
  set.origin = shift::Origin::others;

  // Opened once to be checked, so that a mistake in the last does not waste the runs before it.
  const auto open = [&](const std::string& name) {
    if (std::ranges::count(models, name) > 1)
      throw Error("--models", sformat("'{}' is named twice", name), "name each once");
    Inputs inputs = original;
    inputs.model = name;
    std::shared_ptr<Model> model = context.model(inputs, *whole);
    if (model->info().classes.empty())
      throw Error(name, model->info().why_no_head, "give classifiers; `unseen shift` fits a probe to other models");
    shift::Judge judge(model->info(), clean.tested->catalog());
    return std::pair(std::move(model), std::move(judge));
  };
  std::ranges::for_each(models, open);

  std::array<Scores, 2> scores = {{{original.data}, {other}}};
  for (const std::string& name : models) {
    const auto [model, judge] = open(name);
    const shift::Alignment alignment = shift::align(set, clean, judge, context.runtime);
    const Pass pass(*model, *clean.tested, {.logits = true, .settle_close_calls = true}, context.pass, context.runtime);
    const shift::SharedRun before = shift::run_on(pass, clean.tested);
    const SharedData data = set.is_framed ? shift::uncropped(alignment.data, model->info().recipe) : alignment.data;
    const shift::Comparison comparison =
        shift::compare(before, shift::run_on(pass, data), alignment, judge, judge.from_imagenet(set.imagenet_mask));
    add_score(name, comparison.clean, scores[0]);
    add_score(name, comparison.shifted, scores[1]);
    scores[1].notes.insert(scores[1].notes.end(), alignment.notes.begin(), alignment.notes.end());
    if (std::ssize(comparison.clean.rows) < before->features.catalog.size())
      scores[0].notes.push_back(sformat("Both sets are scored on the {} that they share.",
                                        counted(comparison.clean.labels.class_count, "class")));
  }
  return scores;
}

}  // namespace unseen::replicate
