#include <ATen/ops/cat.h>

#include <set>

#include "unseen/commands/shift/report.h"
#include "unseen/core/format.h"
#include "unseen/features/grad_cam.h"

namespace unseen::shift {
namespace {

/// One image of a set, and the output to explain.
struct Glimpse {
  std::string set;
  SharedData data;
  std::string name;
  int64_t output = 0;
};

struct Card {
  std::vector<Glimpse> views;
  std::string title;
  Strings lines;
};

/// The most confident mistakes, from each set in turn, with no clean image twice.
std::vector<Card> cards_of(const Outcomes& outcomes, const Judge& judge) {
  constexpr size_t most = 12;
  std::vector<Card> cards;
  std::set<std::string> shown;
  for (size_t rank = 0; rank < most; ++rank) {
    for (const Outcome* outcome : worst_first(outcomes)) {
      if (!outcome->depth || rank >= outcome->mistakes.size() || cards.size() == most) continue;
      const Depth& depth = *outcome->depth;
      const auto& [name, label, prediction, clean_name, clean_prediction] = outcome->mistakes[rank];
      if (!clean_name.empty() && !shown.insert(clean_name).second) continue;
      const auto said = [&](const Prediction& answer) {
        return sformat("{}, {}", judge.name_of(answer.output), percent(answer.confidence, 0));
      };
      Card& card = cards.emplace_back();
      card.title = sformat("{}: {}", outcome->name, said(prediction));
      card.lines = {clean_name.empty() ? "labelled " + label : "clean: " + said(clean_prediction),
                    fs::path(name).filename()};
      if (!clean_name.empty()) card.views.push_back({"clean", depth.clean.data, clean_name, clean_prediction.output});
      card.views.push_back({outcome->name, depth.shifted.data, name, prediction.output});
    }
  }
  return cards;
}

/// What the network is given: [1, 3, height, width]. Undefined if the image has gone since the pass.
at::Tensor input_of(const Glimpse& view, const Recipe& recipe) {
  Batch batch = load_batch(*view.data, std::array{view.data->catalog().row_of(view.name)}, recipe,
                           /*strict=*/false);
  return batch.tensors["image"];
}

at::Tensor picture_of(const Glimpse& view, const at::Tensor& input, const Recipe& recipe) {
  constexpr int64_t side = 192;
  if (!input.defined() || view.data->catalog().inputs) return thumbnails(*view.data, {view.name}, side, {})[0];
  if (recipe.takes_clouds()) return recipe.picture_of(input[0]);
  return resize(recipe.picture_of(input[0]), {side, side * input.size(3) / input.size(2)}, Filter::bicubic);
}

std::vector<Block> mistake_blocks(const std::vector<Card>& cards, const Model& model, const Judge& judge,
                                  const Runtime& runtime) {
  if (cards.empty()) return {};
  const Recipe& recipe = model.info().recipe;
  const auto* native = recipe.takes_clouds() ? nullptr : dynamic_cast<const NativeModel*>(&model);
  Gallery gallery = {.items = std::vector<Gallery::Item>(cards.size()), .is_large = true};
  std::vector<std::vector<std::vector<Cell>>> maps(cards.size());
  Progress progress(runtime.progress, {.task = "Drawing the mistakes", .unit = "image", .total = std::ssize(cards)});
  runtime.for_each(std::ssize(cards), [&](int64_t i) {
    std::vector<at::Tensor> columns;
    for (const Glimpse& view : cards[i].views) {
      const at::Tensor input = input_of(view, recipe);
      const at::Tensor picture = picture_of(view, input, recipe);
      if (native == nullptr) {
        columns.push_back(picture);
        continue;
      }
      const auto score = [&](const at::Tensor& read) { return judge.scores(read)[0][view.output]; };
      const at::Tensor map =
          input.defined() ? grad_cam(*native, input, judge.reads(), score) : picture.new_zeros({1, 1}, at::kFloat);
      columns.push_back(at::cat({picture, with_heat(picture, map)}, cards[i].views.size() > 1 ? 0 : 1));
      Strings values;
      for (const double value : to_vector<double>(map)) values.push_back(sformat("{:.4f}", value));
      maps[i].push_back({{view.set}, {view.name}, {view.output}, {map.size(0)}, {map.size(1)}, {joined(values, " ")}});
    }
    gallery.items[i] = {at::cat(columns, 1), cards[i].title, cards[i].lines};
    progress.advance();
  });
  if (native == nullptr) return {gallery};
  Table table = {.id = "grad-cam",
                 .reach = Reach::nowhere,
                 .columns = {{"set"}, {"path"}, {"output"}, {"rows"}, {"columns"}, {"values"}}};
  std::ranges::copy(std::views::join(maps), std::back_inserter(table.rows));
  return {gallery, table};
}

}  // namespace

void add_pictures(const Outcomes& outcomes, const std::shared_ptr<const Model>& model, const Judge& judge,
                  const Runtime& runtime, Result& result) {
  std::vector<Card> examples;
  for (const Outcome& outcome : outcomes) {
    if (!outcome.depth || outcome.right.empty()) continue;
    const auto add = [&](const std::string& name, const Specimens& specimens, const Rate& rate) {
      examples.push_back(
          {{{name, specimens.data, specimens.names.front()}}, name, {"accuracy " + percent(rate.value)}});
    };
    if (examples.empty()) add("clean", outcome.depth->clean, outcome.gap.clean);
    add(outcome.name, outcome.depth->shifted, outcome.gap.shifted);
  }
  result.sections.push_back({"What the shifts look like", "One image, as the model is given it."});
  result.sections.back().later = [examples, recipe = model->info().recipe] {
    Gallery gallery;
    for (const auto& [views, title, lines] : examples)
      gallery.items.push_back({picture_of(views[0], input_of(views[0], recipe), recipe), title, lines});
    return examples.empty() ? std::vector<Block>() : std::vector<Block>{gallery};
  };

  const bool has_maps = dynamic_cast<const NativeModel*>(model.get()) != nullptr;
  result.sections.push_back(
      {"The most confident mistakes",
       sformat("{}{}",
               examples.empty() ? "" : "A copy stands to the right of its clean image, which was judged rightly. ",
               model->info().recipe.takes_clouds() ? "Nearer points are darker."
               : has_maps                          ? "Grad-CAM shows in yellow what raised the answer most."
                                                   : "Grad-CAM needs the model's id or folder, not a module.")});
  result.sections.back().later = [cards = cards_of(outcomes, judge), model, judge, runtime] {
    return mistake_blocks(cards, *model, judge, runtime);
  };
}

}  // namespace unseen::shift
