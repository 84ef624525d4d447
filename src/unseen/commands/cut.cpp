#include <chrono>

#include "unseen/commands/command.h"
#include "unseen/commands/divided_data.h"
#include "unseen/core/device.h"
#include "unseen/core/format.h"
#include "unseen/features/precision_check.h"
#include "unseen/metrics/classification.h"
#include "unseen/metrics/probe.h"
#include "unseen/ops/pool.h"

namespace unseen {
namespace {

struct Cost {
  int64_t parameters = 0;
  int64_t multiply_adds = 0;
  double seconds = HUGE_VAL;  ///< For one image, on one thread.

  Json values() const {
    return {{"parameters", parameters}, {"multiply_adds", multiply_adds}, {"seconds_per_image", seconds}};
  }
};

Cost cost_of(const NativeModel& model, ops::Precision precision, const Context& context) {
  const ModelInfo& info = model.info();
  Cost cost = {model.weight_count(), info.cost};
  const int64_t images = context.pass.batch_for(info);
  const Size size = info.recipe.input;
  const at::Tensor pixels = at::empty({images, size.height, size.width, 3}, at::kFloat).fill_(0.5).to(info.device);
  const Extractor extract = {&model, {{info.layers.back(), "auto"}}};
  context.runtime.for_each(1, [&](int64_t) {
    for (int round = 0; round < 3; ++round) {  // The first packs the weights.
      const auto start = std::chrono::steady_clock::now();
      extract(ops::as_map(pixels), {precision});
      cost.seconds = std::min(cost.seconds,
                              std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / images);
    }
  });
  return cost;
}

void require_cuttable(const Checkpoint& checkpoint, const ModelInfo& model, const LayerInfo& layer) {
  if (checkpoint.can_cut(layer)) return;
  if (model.recipe.takes_clouds())
    throw Error(model.name, "a network of point clouds cannot be cut", "`unseen features` gives any layer's features");
  Strings possible;
  for (const LayerInfo& other : model.layers) {
    if (checkpoint.can_cut(other) && (!other.is_inner || layer.is_inner)) possible.push_back(other.name);
  }
  const std::string instead = "`unseen features` gives any layer's features";
  throw Error(model.name,
              layer.name == embedding_name ? "the embedding is the end of the network, so there is nothing to cut"
                                           : sformat("no {} config can describe a {} that ends at {}",
                                                     checkpoint.library(), model.architecture, layer.name),
              possible.empty() ? "use a checkpoint in the layout of transformers, if there is one; " + instead
                               : sformat("choose from {}; {}", listed(possible, 60), instead));
}

/// Makes the model's head the probe that is fitted to its embedding, and returns how it does on the test images.
Rate fit_head(const NativeModel& model, const DividedData& data, const Context& context, Result& result) {
  require_every_class(*data.train, model.info().recipe, context);
  const Features train = context.features(model, *data.train, {{{model.info().layers.back(), "auto"}}});
  const Strings& classes = data.train->catalog().classes;
  context.runtime.for_each(1, [&](int64_t) {
    const auto [weight, bias] = Probe(train.layers[0].values, train.catalog.labels, std::ssize(classes)).as_affine();
    model.heads().front().weight.copy_(weight);
    model.heads().front().bias.copy_(bias);
  });
  const Features test = context.features(model, *data.seen, {.logits = true, .settle_close_calls = true});
  const Rate rate = head_accuracy(test, classes);
  result.notes = data.notes;
  Catalog lost = {.skipped = data.all->catalog().skipped};
  for (const Features* part : {&train, &test})
    lost.skipped.insert(lost.skipped.end(), part->catalog.skipped.begin(), part->catalog.skipped.end());
  if (!lost.skipped.empty()) result.notes.push_back(sformat("Skipped: {}.", skipped_reasons(lost)));
  result.values["probe"] = {{"classes", classes},
                            {"train_samples", train.catalog.size()},
                            {"test_samples", test.catalog.size()},
                            {"accuracy", rate.value},
                            {"interval", rate.interval},
                            {"skipped", lost.skipped}};
  return rate;
}

void report_savings(const Cost& whole, const Cost& cut, Result& result) {
  Table table = {.id = "savings",
                 .reach = Reach::everywhere,
                 .columns = {{"measure", ""}, {"whole", "whole"}, {"cut", "cut"}, {"saved", "saved", Style::percent}}};
  const auto add = [&](const char* key, const std::string& title, double before, double after, const auto& shown) {
    const double saved = 1 - after / before;
    table.rows.push_back({{title}, {shown(before)}, {shown(after)}, {saved}});
    result.highlights.push_back(
        {title + " saved", percent(saved, 0), sformat("{}, from {}", shown(after), shown(before))});
    result.values["saved"][key] = saved;
  };
  add("size", "Size", 4.0 * whole.parameters, 4.0 * cut.parameters, byte_size);
  add("compute", "Arithmetic", whole.multiply_adds, cut.multiply_adds,
      [](double count) { return sformat("{:.3g} GMAC", count / 1e9); });
  add("time", "Time", whole.seconds, cut.seconds, [](double seconds) { return sformat("{:.1f} ms", 1000 * seconds); });
  table.caption =
      "Size is that of the weights in fp32. Arithmetic and time are for one image; time was measured here, on one "
      "thread or on the GPU.";
  result.values.update({{"whole", whole.values()}, {"cut", cut.values()}});
  result.sections.push_back({"What the cut saves", "", {table}});
}

class CutCommand final : public Command {
 public:
  void describe(Fields& fields) override {
    fields.add("layer", &layer_, "The last layer to keep, as `unseen layers` names it").required();
    fields.add("test_split", &test_split_,
               "The split to test the probe on; by default test, else val, else a fifth of the images");
    inputs_.describe(fields, /*required=*/false);
    fields.at("model").required();
    fields.at("data").help = "If given, a linear probe is fitted to these labelled images and becomes the head";
    fields.at("split").help = "Splits to fit the probe to, or 'all'; by default train";
    fields.at("out").required().help = "Folder for the checkpoint and the report";
  }

  Result run(Context& context) const override {
    if (context.pass.precision == "int8")
      throw Error("--precision int8", "a cut model is saved, and its head fitted, unquantised",
                  "use auto, bf16 or fp32");
    const fs::path source =
        fs::is_regular_file(inputs_.model) ? fs::absolute(inputs_.model).parent_path() : fs::path(inputs_.model);
    for (const fs::path& folder : {source, fs::path(inputs_.model_options.arch)}) {
      if (std::error_code absent; fs::equivalent(folder, context.out, absent))
        throw Error(context.out, "the whole model is read from there, and could be replaced", "choose another --out");
    }
    std::optional<DividedData> data;
    if (!inputs_.data.empty())
      data.emplace(inputs_, HoldOut{.test_split = test_split_, .test_per_class = 0}, /*trains=*/true,
                   /*unseen_from_train=*/false, context);
    const Checkpoint checkpoint = context.checkpoint(inputs_);
    const std::unique_ptr<NativeModel> whole = context.load(checkpoint);
    const LayerInfo& layer = whole->info().layer(layer_, "--layer");
    require_cuttable(checkpoint, whole->info(), layer);
    const std::unique_ptr<NativeModel> cut =
        context.load(checkpoint, {layer, data ? data->train->catalog().classes : Strings()});

    const std::string same = same_layer(cut->info(), layer);
    Result result = {
        .title = sformat("What is left of the model when it ends at {}?", layer.name),
        .subject = sformat("{}, cut at {} ({})", short_path(inputs_.model), layer.name, layer.description),
        .values = {
            {"layer", layer.name}, {"layer_in_cut", same}, {"checkpoint", context.out.string()}, {"probe", nullptr}}};
    std::string head = "It has no head; give DATA to fit one.";
    if (data) {
      const Rate rate = fit_head(*cut, *data, context, result);
      head = sformat(
          "Its head, a probe for {}, is {} accurate on images that it was not fitted to (95% interval {} to {}).",
          counted(std::ssize(cut->info().classes), "class"), percent(rate.value), percent(rate.interval.low),
          percent(rate.interval.high));
    }
    const ops::Precision precision = context.pass.precision != "fp32" && offers_bf16(context.runtime.device)
                                         ? ops::Precision::bf16
                                         : ops::Precision::fp32;
    report_savings(cost_of(*whole, precision, context), cost_of(*cut, precision, context), result);
    if (same != layer.name) result.notes.push_back(sformat("In the cut model, {} is called {}.", layer.name, same));
    const Json& saved = result.values["saved"];
    result.verdict =
        sformat("The model in {} ends at {}, which saves {} of the size and {} of the time. {}", context.out.string(),
                layer.name, percent(saved["size"], 0), percent(saved["time"], 0), head);
    result.run = {{"model", inputs_.model},
                  {"revision", whole->info().revision},
                  {"architecture", whole->info().architecture},
                  {"preprocessing", whole->info().recipe.describe()},
                  {"precision", ops::name_of(precision)},
                  {"device", kind_of(whole->info().device)}};
    result.files = cut->files();
    return result;
  }

 private:
  /// A block that was inside a stage now ends it.
  static std::string same_layer(const ModelInfo& cut, const LayerInfo& layer) {
    const bool keeps_name = std::ranges::count(cut.layers, layer.name, &LayerInfo::name) > 0;
    return keeps_name ? layer.name : cut.layers.end()[-2].name;
  }

  Inputs inputs_;
  std::string layer_;
  std::string test_split_;
};

}  // namespace

CommandInfo cut_command() {
  return {.name = "cut",
          .summary = "Save a model that ends at a chosen layer",
          .example = "unseen cut facebook/dinov2-small photos/ --layer layer.8 --out smaller/",
          .files = {"savings.csv", "config.json", "preprocessor_config.json", "model.safetensors"},
          .make = make_command<CutCommand>};
}

}  // namespace unseen
