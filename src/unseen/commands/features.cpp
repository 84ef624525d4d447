#include "unseen/commands/command.h"
#include "unseen/core/format.h"

namespace unseen {
namespace {

class FeaturesCommand final : public Command {
 public:
  void describe(Fields& fields) override {
    fields.add("out", &out_, "The file to write, ending in .safetensors").shown_as("FILE");
    pooling_.describe_with_names(fields);
    inputs_.describe(fields);
  }

  Result run(Context& context) const override {
    if (out_.empty() && !context.live.takes_tensors)
      throw Error("", "--out is missing", "give --out: the file to write, ending in .safetensors");
    const Ranks& ranks = context.runtime.ranks;
    const bool saves = !out_.empty() && ranks.leads();
    if (saves) require_features_target(out_);
    const auto data = context.dataset(inputs_);
    const auto model = context.model(inputs_, *data);
    const Features features =
        context.features(*model, *data, {pooled_layers(model->info(), pooling_), /*logits=*/true});
    if (saves) save_features(features, out_);

    Result result = describe_features(features);
    result.values["file"] = out_.empty() ? Json() : Json(out_);
    result.tensors = features.tensors();
    result.row_names = features.catalog.names;
    result.save_alone = [features](const fs::path& path) { save_features(features, path); };
    Table table = {.reach = Reach::everywhere,
                   .columns = {{"", "tensor"}, {"", "width", Style::count}, {"", "what it is"}}};
    const auto add = [&](const std::string& name, const at::Tensor& values, const std::string& description) {
      table.rows.push_back({{name}, {values.size(1)}, {description}});
      result.values["tensors"].push_back({{"name", name}, {"width", values.size(1)}});
    };
    for (const LayerFeatures& layer : features.layers) add(layer.name, layer.values, layer.description);
    if (features.logits.defined()) add(logits_name, features.logits, "the head's outputs");
    result.sections = {{.blocks = {table}}};
    const std::string images = counted(features.catalog.size(), "image");
    result.verdict = out_.empty() ? sformat("The features of {} are in `arrays`.", images)
                                  : sformat("Saved the features of {} to {} ({}).", images, out_,
                                            byte_size(ranks.agreed(saves ? fs::file_size(out_) : 0)));
    return result;
  }

 private:
  Inputs inputs_;
  PoolOptions pooling_;
  std::string out_;
};

}  // namespace

CommandInfo features_command() {
  return {.name = "features",
          .summary = "Save every layer's pooled features to one file",
          .example = "unseen features facebook/dinov2-small photos/ --out photos.safetensors",
          .make = make_command<FeaturesCommand>};
}

}  // namespace unseen
