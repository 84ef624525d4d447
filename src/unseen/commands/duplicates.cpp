#include <ATen/ops/cat.h>

#include "unseen/commands/command.h"
#include "unseen/core/format.h"
#include "unseen/features/near_duplicates.h"

namespace unseen {
namespace {

/// The pairs that were found, and the data sets that they are of: DATA, and OTHER if it is given.
struct Review {
  std::vector<SharedData> sets;
  std::vector<NearPair> pairs;

  const Catalog& own() const { return sets.front()->catalog(); }
  const SharedData& set_of(const NearPair& pair) const { return pair.is_within ? sets.front() : sets.back(); }
  const std::string& other_name(const NearPair& pair) const { return set_of(pair)->catalog().names[pair.other_row]; }
};

std::string label_at(const Catalog& catalog, int64_t row) {
  return catalog.classes.empty() ? "" : catalog.classes[catalog.labels[row]];
}

Table pair_table(const Review& review, Result& result) {
  Table table = {.id = "pairs",
                 .reach = Reach::nowhere,
                 .columns = {{"path"},
                             {"other_path"},
                             {"other_set"},
                             {"label"},
                             {"other_label"},
                             {"close_by"},
                             {"rms"},
                             {"dssim"},
                             {"similarity"}}};
  result.values["pairs"] = Json::array();
  for (const NearPair& pair : review.pairs) {
    const std::vector<Cell>& row =
        table.rows.emplace_back(std::vector<Cell>{{review.own().names[pair.row]},
                                                  {review.other_name(pair)},
                                                  {pair.is_within ? "same" : "other"},
                                                  {label_at(review.own(), pair.row)},
                                                  {label_at(review.set_of(pair)->catalog(), pair.other_row)},
                                                  {joined(pair.reasons, " ")},
                                                  {pair.rms},
                                                  {pair.dssim},
                                                  {or_null(pair.similarity)}});
    result.values["pairs"].push_back(table.record(row));
  }
  return table;
}

/// Of each group that the pairs connect, all of DATA's images if it holds one of OTHER; or else all but the first.
Table drop_table(const Review& review, bool only_identical) {
  const int64_t count = review.own().size();
  const int64_t offset =
      review.sets.size() > 1 ? review.sets.back()->catalog().size() : 0;  // OTHER's images come first.
  Indices parents = first_indices(offset + count);
  const auto root_of = [&](int64_t node) {
    while (parents[node] != node) node = parents[node] = parents[parents[node]];
    return node;
  };
  for (const NearPair& pair : review.pairs) {
    if (only_identical && !pair.is_identical) continue;
    const auto [first, second] =
        std::minmax({root_of(offset + pair.row), root_of(pair.other_row + (pair.is_within ? offset : 0))});
    parents[second] = first;
  }
  Table table = {.id = only_identical ? "drop-identical" : "drop",
                 .reach = Reach::nowhere,
                 .columns = {{"path"}, {"kept"}, {"kept_set"}}};
  for (int64_t row = 0; row < count; ++row) {
    const int64_t root = root_of(offset + row);
    if (root == offset + row) continue;
    table.rows.push_back(
        {{review.own().names[row]},
         {root < offset ? review.sets.back()->catalog().names[root] : review.own().names[root - offset]},
         {root < offset ? "other" : "same"}});
  }
  return table;
}

std::string measures_of(const NearPair& pair) {
  if (pair.is_identical) return "identical";
  return sformat("DSSIM {:.3f}, RMS {:.1f}{}", pair.dssim, pair.rms,
                 pair.similarity ? sformat(", cosine {:.2f}", *pair.similarity) : "");
}

std::vector<Block> gallery_of(const Review& review, const Runtime& runtime) {
  constexpr int64_t most_identical = 8;
  constexpr size_t most = 120;
  const auto identical = std::ranges::count(review.pairs, true, &NearPair::is_identical);
  const std::span<const NearPair> rest =
      std::span(review.pairs).subspan(std::max<int64_t>(identical - most_identical, 0));
  Gallery gallery = {.items = std::vector<Gallery::Item>(std::min(rest.size(), most)), .is_large = true};
  runtime.for_each(std::ssize(gallery.items), [&](int64_t i) {
    const NearPair& pair = rest[i];
    const Strings names = {review.own().names[pair.row], review.other_name(pair)};
    gallery.items[i] = {at::cat({thumbnails(*review.sets.front(), {names[0]}, 144, {})[0],
                                 thumbnails(*review.set_of(pair), {names[1]}, 144, {})[0]},
                                1),
                        measures_of(pair),
                        {names[0], pair.is_within ? names[1] : "other: " + names[1]}};
  });
  return gallery.items.empty() ? std::vector<Block>() : std::vector<Block>{gallery};
}

Table summary_of(const Review& review, Result& result) {
  Table table = {.reach = Reach::everywhere,
                 .columns = {{"", "pairs"}, {"", "identical", Style::count}, {"", "to review", Style::count}}};
  const auto add = [&](const std::string& key, const std::string& title, const auto& holds) {
    std::array<int64_t, 2> counts{};
    for (const NearPair& pair : review.pairs) counts[pair.is_identical ? 0 : 1] += holds(pair) ? 1 : 0;
    table.rows.push_back({{title}, {counts[0]}, {counts[1]}});
    result.values[key] = {{"identical", counts[0]}, {"near", counts[1]}};
    result.highlights.push_back(
        {title, with_commas(counts[0]) + " identical", with_commas(counts[1]) + " more to review"});
  };
  const Catalog& own = review.own();
  add("within", "within the set", [](const NearPair& pair) { return pair.is_within; });
  if (contains(own.split, ','))
    add("across_splits", "of those, across splits",
        [&](const NearPair& pair) { return pair.is_within && own.splits[pair.row] != own.splits[pair.other_row]; });
  if (review.sets.size() > 1) add("between", "between the sets", [](const NearPair& pair) { return !pair.is_within; });
  return table;
}

class DuplicatesCommand final : public Command {
 public:
  void describe(Fields& fields) override {
    fields.add("data", &inputs_.data, "The images to check; all of their splits, unless --split is given")
        .positional()
        .required();
    fields.add("other", &other_, "Optionally, images that they must not repeat, such as the original sets")
        .positional()
        .shown_as("DATA");
    fields.add("model", &inputs_.model, "Also compare this model's embeddings, which see through crops and mirroring")
        .shown_as("MODEL");
    fields.add("neighbours", &options_.neighbours, "How many to compare with each image, by each measure")
        .between(1, 100);
    fields.add("similarity", &options_.similarity, "The cosine between embeddings from which a pair is listed")
        .between(0, 1);
    fields.add("only_copies", &options_.only_copies,
               "List only the pairs that are all but surely copies, which is quicker");
    inputs_.data_options.describe(fields);
    inputs_.model_options.describe(fields);
  }

  Result run(Context& context) const override {
    Inputs inputs = inputs_;
    if (inputs.data_options.split.empty()) inputs.data_options.split = {"all"};
    Review review = {{context.dataset(inputs)}};
    if (!other_.empty())
      review.sets.push_back(context.further_dataset(
          other_, {.split = {"all"}, .no_exif = inputs.data_options.no_exif, .up = inputs.data_options.up}));
    const std::shared_ptr<Model> model = inputs.model.empty() ? nullptr : context.model(inputs, *review.sets.front());
    Features described = {.origin = {{"data", inputs.data}}};
    std::vector<Fingerprints> prints;
    for (SharedData& data : review.sets) {
      require_nothing_skipped(data->catalog(), context.pass);
      at::Tensor embeddings;
      if (model) {
        const Features features = context.features(*model, *data, {{{model->info().layers.back(), "auto"}}});
        const Strings& names = data->catalog().names;
        data = recatalogued(
            data,
            indices_where(std::ssize(names),
                          [&](int64_t row) { return std::ranges::binary_search(features.catalog.names, names[row]); }),
            features.catalog);
        embeddings = features.layers.back().values;
        if (prints.empty()) described.origin = features.origin;
      }
      // The pass has read every image that is left, so that one which fails now has changed since.
      data = prints.emplace_back(data, context.pass.strict || model, context.runtime).data;
      if (model) prints.back().embeddings = embeddings / embeddings.norm(2, 1, /*keepdim=*/true).clamp_min(1e-12);
    }
    for (const Fingerprints& others : prints)
      std::ranges::move(near_pairs(prints.front(), others, options_, context.runtime),
                        std::back_inserter(review.pairs));
    std::ranges::stable_sort(review.pairs, {}, [](const NearPair& pair) {
      return std::pair(!pair.is_identical, std::min(pair.dssim, pair.similarity ? 1 - *pair.similarity : 1));
    });
    described.catalog = review.own();
    return describe_review(review, describe_features(described), context.runtime);
  }

 private:
  static Result describe_review(const Review& review, Result result, const Runtime& runtime) {
    result.title = "Which images are nearly the same?";
    if (const Catalog& other = review.sets.back()->catalog(); review.sets.size() > 1) {
      result.subject += sformat(", against {}: {}", short_path(other.source), counted(other.size(), "image"));
      result.values["other"] = {{"samples", other.size()}, {"skipped", other.skipped}};
      if (!other.skipped.empty())
        result.notes.push_back(sformat("{}: {}", short_path(other.source), skipped_note(other)));
    }
    const Table summary = summary_of(review, result);
    Table closest = {.reach = Reach::terminal, .columns = {{"", "image"}, {"", "is close to"}, {"", "by"}}};
    for (const NearPair& pair : std::span(review.pairs).first(std::min<size_t>(review.pairs.size(), 10)))
      closest.rows.push_back({{review.own().names[pair.row]}, {review.other_name(pair)}, {measures_of(pair)}});
    result.sections = {{"What was found",
                        "",
                        {pair_table(review, result), summary, drop_table(review, true), drop_table(review, false)}},
                       {"The closest pairs", "Nearness is a reason to look, and no proof. pairs.csv lists them all."},
                       skipped_section(review.own())};
    if (!closest.rows.empty()) result.sections[0].blocks.emplace_back(closest);
    result.sections[1].later = [review, runtime] { return gallery_of(review, runtime); };
    const auto identical = std::ranges::count(review.pairs, true, &NearPair::is_identical);
    result.verdict = review.pairs.empty() ? "No two images are identical, or close enough to need a review."
                                          : sformat("Found {} and {} to review.", counted(identical, "identical pair"),
                                                    counted(std::ssize(review.pairs) - identical, "close one"));
    return result;
  }

  Inputs inputs_;
  std::string other_;
  NearOptions options_;
};

}  // namespace

CommandInfo duplicates_command() {
  return {.name = "duplicates",
          .summary = "Find images that are nearly the same, within a set or between two",
          .example = "unseen duplicates candidates/ imagenet/val --model facebook/dinov2-small --out review/",
          .files = {"pairs.csv", "drop.csv", "drop-identical.csv", "skipped.csv"},
          .make = make_command<DuplicatesCommand>};
}

}  // namespace unseen
