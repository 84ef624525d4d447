#include "unseen/features/pass.h"

#include "unseen/core/device.h"
#include "unseen/core/format.h"
#include "unseen/features/sweep.h"
#include "unseen/models/on_ranks.h"

namespace unseen {
namespace {

constexpr int64_t element = sizeof(float);

/// Room for every output, claimed before the pass so that a lack of it shows at once.
std::vector<at::Tensor> allocate(const Extractor& extract, int64_t rows, bool on_disk) {
  std::vector<at::Tensor> tensors;
  for (const PooledLayer& output : extract.outputs) {
    const std::array<int64_t, 2> shape = {rows, output.info().width};
    tensors.push_back(!on_disk ? at::empty(shape, at::kFloat)
                               : mapped_tensor(map_scratch(rows * shape[1] * element), 0, shape, at::kFloat));
  }
  return tensors;
}

/// Moves the `kept` rows, which are in order, to the front, and returns those.
at::Tensor compact(const at::Tensor& values, const Indices& kept) {
  for (int64_t to = 0; to < std::ssize(kept); ++to) {
    if (kept[to] != to) values[to].copy_(values[kept[to]]);
  }
  return values.narrow(0, 0, std::ssize(kept));
}

/// What all the ranks found, each in its share of the rows.
Sweep::Outcome merged(const Sweep::Outcome& own, const Ranks& ranks) {
  if (ranks.size() == 1) return own;
  Sweep::Outcome all = {.skipped = skipped_by_all(own.skipped, ranks)};
  for (const Json& part : ranks.gather({{"kept", own.kept}, {"changes", own.changes}, {"cached", own.cached}})) {
    for (const Json& row : part["kept"]) all.kept.push_back(row);
    for (const auto& [change, count] : part["changes"].items()) all.changes[change] += count.get<int64_t>();
    all.cached += part["cached"].get<int64_t>();
  }
  return all;
}

Json origin_of(const ModelInfo& model, const Catalog& data, const PassRequest& request, const PrecisionChoice& choice) {
  Strings methods;
  for (const PooledLayer& layer : request.layers) {
    if (!layer.method().empty() && !contains(methods, layer.method())) methods.push_back(layer.method());
  }
  Json origin = {
      {"model", model.name},
      {"revision", model.revision},
      {"architecture", model.architecture},
      {"data", data.source},
      {"split", data.split},
      {"preprocessing", data.inputs ? "none: the data gives the network's inputs" : model.recipe.describe()},
      {"pool", request.layers.empty() ? "" : request.layers.front().pool()},
      {"pooling", listed(methods)},
      {"precision", choice.arithmetic.name() == "fp32" && !model.own_precision.empty() ? model.own_precision
                                                                                       : choice.arithmetic.name()},
      {"precision_reason", choice.reason},
      {"device", kind_of(model.device)}};
  if (request.logits && !model.head_text.empty())
    origin.update({{"prompts", model.head_text}, {"prompted_classes", labels_of(model.classes)}});
  return origin;
}

}  // namespace

void PassOptions::describe(Fields& fields) {
  fields.add("precision", &precision, "Of the network's products; auto is bf16 where it is faster and agrees with fp32")
      .one_of({"auto", "fp32", "bf16", "int8"});
  fields.add("device", &device, "Where the network runs; auto is the GPU, if there is one")
      .one_of({"auto", "cpu", "cuda"});
  // A command that trains has a batch size of its own.
  if (!fields.has("batch_size"))
    fields.add("batch_size", &batch_size, "Images that each thread runs at once; by default, to suit the device")
        .between(0, 1024);
  fields.add("strict", &strict, "Fail on an image that cannot be used, rather than skip it");
  fields.add("no_cache", &no_cache, "Neither reuse the features of earlier runs, nor keep these");
}

int64_t PassOptions::batch_for(const ModelInfo& model) const {
  if (batch_size > 0) return batch_size;
  if (!model.device.is_cpu()) return 32;
  if (model.recipe.takes_clouds()) return 1;
  // Small images go in greater numbers, or each weight would be fetched from memory for only a few products.
  constexpr int64_t pixels = int64_t{4} * 224 * 224;
  const int64_t area = model.recipe.input.area();
  return area > 0 && model.own_precision.empty() ? std::clamp<int64_t>(pixels / area, 4, 24) : 4;
}

void require_nothing_skipped(const Catalog& catalog, const PassOptions& options) {
  if (options.strict && !catalog.skipped.empty()) throw catalog.skipped.front().refusal();
}

Pass::Pass(const Model& model, const Dataset& data, PassRequest request, PassOptions options, Runtime runtime)
    : request_(std::move(request)),
      options_(std::move(options)),
      runtime_(std::move(runtime)),
      extract_{&model, request_.layers} {
  const ModelInfo& info = model.info();
  require_nothing_skipped(data.catalog(), options_);
  info.require_fit(data.catalog());
  if (info.mixes_images && options_.batch_for(info) > 1) {
    throw Error(info.name, "its output for one image depends on the others in its batch, even in evaluation mode",
                "give its batch norms running statistics, or run each image alone with batch_size=1");
  }
  if (request_.logits && !info.classes.empty()) extract_.outputs.push_back(logits_of(info));
  if (!options_.no_cache && !request_.is_transient && !request_.framing)
    cache_ = FeatureCache::open(extract_, runtime_);
  require_same_model(model, runtime_);
  choice_ = choose_precision(options_.precision, extract_, data, runtime_, cache_.get());
}

Features Pass::run(const Dataset& data, const std::string& name) const {
  const ModelInfo& info = extract_.model->info();
  const Catalog& catalog = data.catalog();
  require_nothing_skipped(catalog, options_);
  info.require_fit(catalog);
  const Ranks& ranks = runtime_.ranks;
  catalog.require_same_in(ranks);
  int64_t bytes = 0;
  for (const PooledLayer& output : extract_.outputs) bytes += catalog.size() * output.info().width * element;
  const std::vector<at::Tensor> store = allocate(extract_, catalog.size(), /*on_disk=*/bytes > request_.memory_budget);
  PrecisionChoice choice = choice_;

  const std::string usual_task =
      sformat("Running {} ({} of features)", info.name, byte_size(static_cast<double>(bytes)));
  Sweep sweep = {extract_,
                 data,
                 runtime_,
                 cache_.get(),
                 options_.batch_for(info),
                 options_.strict,
                 request_.framing,
                 name.empty() ? usual_task : sformat("Running {} on {}", info.name, name)};
  sweep.purpose += name;
  if (!request_.is_transient && !request_.framing) sweep.finished = options_.finished.get();
  const auto keep = [&](const Indices& rows, const std::vector<at::Tensor>& vectors) {
    const Strings names = gathered(catalog.names, rows);
    const at::Tensor places = to_tensor(rows);
    for (size_t i = 0; i < vectors.size(); ++i) {
      require_finite(vectors[i], extract_.outputs[i].info().name, names);
      store[i].index_copy_(0, places, vectors[i]);
    }
  };
  const Ranks::Share share = ranks.share(catalog.size(), sweep.batch_size);
  Indices rows(share.count);
  std::iota(rows.begin(), rows.end(), share.first);
  const Sweep::Outcome own = sweep(rows, choice.arithmetic, keep);
  auto [kept, skipped, changes, cached] = merged(own, ranks);
  skipped.insert(skipped.end(), catalog.skipped.begin(), catalog.skipped.end());
  std::ranges::sort(skipped, {}, &Skipped::name);
  if (kept.empty()) throw skipped.front().as_last_of(catalog.source);

  if (request_.settle_close_calls && choice.logit_error > 0 && info.classes.size() > 1) {
    Indices close = own.kept;
    std::erase_if(close, [&](int64_t row) {
      const std::vector<double> top = to_vector<double>(std::get<0>(store.back()[row].topk(2)));
      return top[0] - top[1] > 2 * choice.logit_error;
    });
    sweep.task = "Settling close calls in fp32";
    const int64_t settled = std::ssize(merged(sweep(close, Arithmetic(), keep), ranks).kept);
    choice.reason += sformat("; {} run again in fp32", counted(settled, "close call"));
  }
  for (const at::Tensor& values : store) ranks.merge_shares(values, sweep.batch_size);
  info.require_unchanged();
  Features features = {.catalog = catalog.subset(kept), .origin = origin_of(info, catalog, request_, choice)};
  features.catalog.skipped = skipped;
  features.cached = cached;
  if (cache_) features.cache_trouble = cache_->trouble();
  Strings& notes = features.catalog.notes;
  for (const auto& [change, count] : changes) notes.push_back(sformat("{}: {}.", counted(count, "image"), change));
  if (options_.precision == "int8" && choice.arithmetic.int8.none())
    notes.push_back(sformat("Run in {}, not int8: {}.", choice.arithmetic.name(), choice.reason));
  Strings lost = catalog.classes;
  std::erase_if(lost, [&](const std::string& label) { return contains(features.catalog.classes, label); });
  if (!lost.empty()) notes.push_back(sformat("Left out for having no usable image: {}.", listed(lost, 20)));
  for (size_t i = 0; i < request_.layers.size(); ++i) {
    const LayerInfo& layer = request_.layers[i].info();
    const double share = static_cast<double>(layer.cost) / static_cast<double>(std::max<int64_t>(info.cost, 1));
    features.layers.push_back({layer.name, layer.description, share, compact(store[i], kept)});
  }
  if (extract_.outputs.size() > request_.layers.size()) features.logits = compact(store.back(), kept);
  return features;
}

Features run_pass(const Model& model, const Dataset& data, const PassRequest& request, const PassOptions& options,
                  const Runtime& runtime) {
  return Pass(model, data, request, options, runtime).run(data);
}

}  // namespace unseen
