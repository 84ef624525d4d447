#include "unseen/commands/command.h"
#include "unseen/commands/layers_measures.h"
#include "unseen/core/format.h"
#include "unseen/metrics/measures.h"

namespace unseen {
namespace {

void require_scorable(const ScoredClasses& part) {
  const Catalog& catalog = part.catalog;
  if (catalog.classes.size() < 2) {
    throw Error(part.name.empty() ? catalog.source : "--unseen",
                sformat("there is only one class, '{}'{}, and nothing to separate it from", catalog.classes.at(0),
                        catalog.split.empty() ? "" : sformat(", in the {} split", catalog.split)),
                !part.name.empty()      ? "name two or more classes"
                : catalog.split.empty() ? "give two or more classes, each in a folder of its own"
                                        : "give two or more classes, or choose another --split");
  }
  if (!can_score(labels_of(catalog))) {
    const char* unit = catalog.groups.empty() ? "images" : "groups";
    throw Error(
        catalog.source,
        sformat("fewer than two of its {}classes have two or more {}", part.name.empty() ? "" : "unseen ", unit),
        sformat("give at least two {} of each class; 50 or more images make the scores steady", unit));
  }
}

class LayersCommand final : public Command {
 public:
  void describe(Fields& fields) override {
    fields.add("unseen", &unseen_, "Score these classes and the others side by side");
    fields
        .add("features", &features_file_,
             "Features in place of MODEL and DATA: from `unseen features`, or any npy, npz or safetensors")
        .shown_as("FILE");
    fields.add("measures", &measures_, "Further ways to judge each layer; without labels, all that need none")
        .one_of(measure_names());
    fields.add("against", &against_, "A second model to compare each layer with; with --features, a second file")
        .shown_as("MODEL");
    pooling_.describe_with_names(fields);
    scoring_.describe(fields);
    inputs_.describe(fields, /*required=*/false);
    fields.at("labels").help += "; with --features, the class of each row";
  }

  Result run(Context& context) const override {
    std::shared_ptr<Dataset> data;
    Features features;
    std::optional<Features> other;
    if (features_file_.empty()) {
      if (inputs_.data.empty()) {
        throw Error("", inputs_.model.empty() ? "MODEL and DATA are missing" : "DATA is missing",
                    "run `unseen layers MODEL DATA`, or `unseen layers --features FILE`");
      }
      data = context.dataset(inputs_);
      divide(data->catalog(), first_indices(data->catalog().size()));  // Fails now rather than after the pass.
      const auto model = context.model(inputs_, *data);
      const PassRequest request = {pooled_layers(model->info(), pooling_)};
      if (!against_.empty()) {
        const auto second = context.model(
            {.model = against_, .model_options = context.has_recipe(against_) ? ModelOptions() : inputs_.model_options},
            *data);
        other = context.features(*second, *data, {pooled_layers(second->info(), {pooling_.pool, pooling_.blocks})});
      }
      features = context.features(*model, *data, request);
    } else {
      refuse_pass_options();
      features = context.saved_features(features_file_, inputs_.model_options.labels);
      if (!against_.empty()) other = context.saved_features(against_, inputs_.model_options.labels);
    }
    pooling_.layers.empty() ? features.drop_redundant_embedding() : keep_named(features);

    const Selection selection = data ? Selection() : inputs_.data_options.selection;
    const Indices rows = selection.rows(features.catalog, context.runtime.seed);
    features.catalog = features.catalog.subset(rows);
    std::vector<ScoredClasses> parts;
    try {
      parts = divide(features.catalog, rows);
    } catch (const Error& error) {
      if (features.catalog.skipped.empty()) throw;
      throw Error("", sformat("{}. {}", error.what(), skipped_note(features.catalog)),
                  "mend those files, or " + error.remedy());
    }
    if (parts.size() == 1 && !unseen_.empty())
      features.catalog.notes.emplace_back("Too few other classes remain to score as seen.");
    Result result = features.catalog.classes.empty()
                        ? report_unlabelled(features, parts.front(), measures_, context.runtime)
                        : score(features, parts, data, context);
    if (other) {
      other->drop_redundant_embedding();
      add_comparison(features, parts.front(), *other, context.runtime, result);
    }
    result.sections.push_back(skipped_section(features.catalog));
    return result;
  }

 private:
  Result score(const Features& features, std::vector<ScoredClasses>& parts, const std::shared_ptr<Dataset>& data,
               const Context& context) const {
    for (ScoredClasses& part : parts) {
      part.scores = score_layers(features.values(), part.rows, labels_of(part.catalog), scoring_, context.runtime,
                                 part.name.empty() ? "Scoring layers" : sformat("Scoring {} classes", part.name));
    }
    Result result = report_layers(features, parts, data, context.runtime);
    add_measures(features, parts.front(), measures_, context.runtime, result);
    return result;
  }

  /// The sets of classes to score. `feature_rows` says where each row of the catalog is among the features.
  std::vector<ScoredClasses> divide(const Catalog& catalog, const Indices& feature_rows) const {
    const auto needs_labels = [&](const MeasureInfo& measure) {
      return measure.needs_labels && contains(measures_, measure.name);
    };
    if (catalog.classes.empty() && unseen_.empty() && std::ranges::none_of(layer_measures(), needs_labels)) {
      if (catalog.size() < 4)
        throw Error(catalog.source, "it has no labels, and fewer than four images", "give more images");
      return {{"", feature_rows, catalog}};
    }
    const Indices held_out = catalog.find_classes(unseen_, "--unseen");
    const auto part = [&](std::string name, bool is_held_out) {
      const Indices rows = indices_where(
          catalog.size(), [&](int64_t row) { return contains(held_out, catalog.labels[row]) == is_held_out; });
      return ScoredClasses{std::move(name), gathered(feature_rows, rows), catalog.subset(rows)};
    };
    std::vector<ScoredClasses> parts = {unseen_.empty() ? part("", false) : part("unseen", true)};
    require_scorable(parts.front());
    if (unseen_.empty()) return parts;
    if (ScoredClasses seen = part("seen", false); can_score(labels_of(seen.catalog))) parts.push_back(std::move(seen));
    return parts;
  }

  /// Saved features are already pooled and chosen, so these options would silently do nothing.
  void refuse_pass_options() const {
    Inputs inputs = inputs_;
    inputs.data_options.selection = {};
    inputs.model_options.labels = "";
    Json changed = changed_options(inputs);
    changed.update(changed_options(pooling_));
    if (changed.empty()) return;
    Fields fields = fields_of(inputs);
    const std::string name = changed.begin().key();
    throw Error("--features",
                sformat("{} has no effect on features that are already saved",
                        fields.has(name) ? fields.at(name).flag() : "--" + name),
                "leave it out here, and give it to `unseen features`");
  }

  /// Drops the layers that --layers does not name. Where their depth is not known, it also gives their order.
  void keep_named(Features& features) const {
    ModelInfo saved = {.name = features_file_};
    for (const LayerFeatures& layer : features.layers) saved.layers.push_back({layer.name});
    for (const std::string& name : pooling_.layers) saved.layer(name, "--layers");
    std::erase_if(features.layers, [&](const LayerFeatures& layer) { return !contains(pooling_.layers, layer.name); });
    if (!features.layers.front().compute.is_null()) return;
    std::ranges::sort(features.layers, {},
                      [&](const LayerFeatures& layer) { return std::ranges::find(pooling_.layers, layer.name); });
  }

  Inputs inputs_;
  PoolOptions pooling_;
  SeparabilityOptions scoring_;
  Strings unseen_;
  Strings measures_;
  std::string against_;
  std::string features_file_;
};

}  // namespace

CommandInfo layers_command() {
  Strings files = {"layers.csv",   "samples.csv", "skipped.csv",     "charts/pca.svg",
                   "measures.csv", "cka.csv",     "cka-against.csv", "charts/cka-against.svg"};
  for (const MeasureInfo& measure : all_measures()) files.push_back("charts/" + measure.name + ".svg");
  for (const IndexInfo& index : separability_indices()) files.push_back("charts/" + index.name + ".svg");
  return {.name = "layers",
          .summary = "Find the layer that best separates the classes",
          .example = "unseen layers facebook/dinov2-small photos/ --out report/",
          .files = files,
          .make = make_command<LayersCommand>};
}

}  // namespace unseen
