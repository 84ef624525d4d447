#include "unseen/commands/shift/shape_bias.h"

#include "unseen/commands/shift/report.h"
#include "unseen/core/format.h"

namespace unseen::shift {
namespace {

struct Tally {
  int64_t images = 0;
  int64_t shape = 0;
  int64_t texture = 0;

  Cell bias() const {
    const auto either = static_cast<double>(shape + texture);
    return either == 0 ? Cell()
                       : Cell{static_cast<double>(shape) / either, clopper_pearson(static_cast<double>(shape), either)};
  }
  std::vector<Cell> row(const std::string& name) const { return {{name}, {images}, {shape}, {texture}, bias()}; }
};

}  // namespace

bool is_cue_conflict(const Catalog& data) {
  return 2 * std::ranges::count_if(data.names,
                                   [](const std::string& name) { return shape_and_texture(name).has_value(); }) >
         data.size();
}

ShapeBias::ShapeBias(const SharedData& stimuli, Judge judge) : judge_(std::move(judge)) {
  const std::vector<Category>& categories = shape_categories();
  Catalog named;
  for (const Category& category : categories) named.classes.push_back(category.name);
  const Indices by_name = judge_.classes_of(named);
  averages_ = at::empty({judge_.outputs(), std::ssize(categories)}, at::kFloat).zero_();
  for (int64_t i = 0; i < std::ssize(categories); ++i) {
    Indices outputs = judge_.from_imagenet(categories[i].outputs);
    if (outputs.size() < categories[i].outputs.size()) outputs = {by_name[i]};
    if (outputs.front() == no_label) {
      throw Error(
          stimuli->catalog().source,
          sformat("shape bias needs an output for each of its 16 classes, and '{}' has none", categories[i].name),
          "use an ImageNet classifier; or give these images as --shifted, and as DATA clean images of ImageNet or of "
          "the 16 classes");
    }
    averages_.select(1, i).index_fill_(0, to_tensor(outputs), 1.0 / static_cast<double>(outputs.size()));
  }

  Catalog catalog = stimuli->catalog();
  const Indices rows = indices_where(catalog.size(), [&](int64_t row) {
    const auto cues = shape_and_texture(catalog.names[row]);
    if (!cues)
      catalog.skipped.push_back(
          {catalog.names[row], "its name gives no shape and texture", "name it as cat1-bicycle2.png is"});
    if (cues && cues->front() == cues->back()) ++agreeing_;
    return cues && cues->front() != cues->back();
  });
  if (rows.empty())
    throw Error(catalog.source, "in every image the shape and the texture agree", "give images in which they differ");
  conflicts_ = recatalogued(stimuli, rows, catalog.subset(rows));
}

void ShapeBias::add(const Features& features, Result& result) const {
  const Indices decisions =
      to_vector<int64_t>(judge_.scores(features).to(at::kDouble).softmax(1).mm(averages_.to(at::kDouble)).argmax(1));
  Tally all;
  std::map<int64_t, Tally> by_shape;
  for (size_t row = 0; row < decisions.size(); ++row) {
    const auto [shape, texture] = shape_and_texture(features.catalog.names[row]).value_or(std::array<int64_t, 2>());
    for (Tally* tally : {&all, &by_shape[shape]}) {
      ++tally->images;
      tally->shape += decisions[row] == shape ? 1 : 0;
      tally->texture += decisions[row] == texture ? 1 : 0;
    }
  }
  Table table = {.id = "shape-bias",
                 .reach = Reach::everywhere,
                 .columns = {{"shape", "shape"},
                             {"samples", "images", Style::count},
                             {"shape_hits", "by shape", Style::count},
                             {"texture_hits", "by texture", Style::count},
                             {"shape_bias", "shape bias", Style::percent}},
                 .baseline = all.row("all")};
  for (const auto& [shape, tally] : by_shape) table.rows.push_back(tally.row(shape_categories()[shape].name));
  result.sections.push_back({"Shape or texture",
                             "Shape bias is the share that go by the shape, among the answers that follow either cue.",
                             {table}});

  const Cell bias = all.bias();
  const auto share = [&](int64_t hits) { return static_cast<double>(hits) / static_cast<double>(all.images); };
  result.values["shape_bias"] = {{"value", bias.value},
                                 {"interval", or_null(bias.interval)},
                                 {"shape_accuracy", share(all.shape)},
                                 {"texture_accuracy", share(all.texture)},
                                 {"samples", all.images},
                                 {"skipped", features.catalog.skipped}};
  if (agreeing_ > 0)
    result.notes.push_back(
        sformat("{} left out of the shape bias, since the two cues agree.", counted(agreeing_, "image")));
  if (!features.catalog.skipped.empty()) result.notes.push_back(skipped_note(features.catalog));
  if (!bias.interval) return say(result, "No answer follows the shape or the texture, so there is no shape bias.");
  const Rate rate = {bias.value, *bias.interval};
  result.highlights.push_back({"shape bias", percent(rate.value), "95% interval " + rate.range()});
  say(result, sformat("Shape bias is {} (95% interval {}): {} of the answers follow the shape, and {} the texture.",
                      percent(rate.value), rate.range(), percent(share(all.shape)), percent(share(all.texture))));
}

}  // namespace unseen::shift
