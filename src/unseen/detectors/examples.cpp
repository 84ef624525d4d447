#include "unseen/detectors/examples.h"

#include <ATen/ops/linear.h>

#include "unseen/core/format.h"
#include "unseen/core/interrupt.h"
#include "unseen/data/batch.h"

namespace unseen::ood {
namespace {

Indices block_of(int64_t index, int64_t length, int64_t total) {
  Indices places(std::min(length, total - index * length));
  std::iota(places.begin(), places.end(), index * length);
  return places;
}

/// Small images go several at a time, so that each weight is read for more of them.
int64_t images_at_once(const ModelInfo& model) {
  return model.device.is_cpu() ? std::clamp<int64_t>(2'000'000'000 / std::max<int64_t>(model.cost, 1), 2, 8) : 8;
}

}  // namespace

Head::Head(const ops::Affine& affine)
    : affine_{affine.weight.contiguous(), affine.bias.contiguous()},
      packed_(std::make_shared<ops::RowBank>(affine_.weight, affine_.bias)) {}

Head::Head(const NamedTensors& state) {
  if (state.contains("weight")) *this = Head(ops::Affine{state.at("weight"), state.at("bias")});
  if (state.contains("outputs")) outputs_ = state.at("outputs");
}

NamedTensors Head::state() const {
  if (is_linear()) return {{"weight", weight()}, {"bias", bias()}};
  return size() > 0 ? NamedTensors{{"outputs", outputs_}} : NamedTensors();
}

at::Tensor Head::operator()(const at::Tensor& read) const {
  const at::Tensor x = read.to(at::kCPU, at::kFloat);
  if (!is_linear()) return x.index_select(1, outputs_).to(at::kDouble);
  return (x.requires_grad() ? at::linear(x, weight(), bias()) : packed_->dot(x)).to(at::kDouble);
}

const at::Tensor& Examples::column(const std::string& name) const {
  if (name == logits_name && features->logits.defined()) return features->logits;
  const auto layer = std::ranges::find(features->layers, name, &LayerFeatures::name);
  if (layer != features->layers.end()) return layer->values;
  throw Error(features->catalog.source, sformat("it has no '{}'", name),
              "save the features of every set with the same model and options");
}

at::Tensor Rows::column(const std::string& name) const {
  return set.column(name).index_select(0, to_tensor(gathered(set.rows, places)));
}

Rows Reader::rows(Indices places) const {
  Rows rows = {set, std::move(places)};
  if (!layer.empty()) rows.h = rows.column(layer);
  if (with_logits && lens.head.size() > 0) {
    const std::string read = lens.head.is_linear() ? lens.embedding : logits_name;
    rows.z = lens.head(read == layer ? rows.h : rows.column(read));
  }
  if (with_images) {
    rows.pixels = load_batch(*set.data, gathered(set.rows, rows.places), lens.model->info().recipe, /*strict=*/true)
                      .tensors.at("image");
  }
  return rows;
}

Rows Reader::sample(int64_t most, uint64_t seed) const {
  Indices places = first_indices(size());
  if (most < size()) {
    std::vector<uint64_t> lots(size());
    const uint64_t draw = derive_seed(seed, "sample");
    std::ranges::transform(places, lots.begin(), [&](int64_t i) { return derive_seed(draw, set.name(i)); });
    std::ranges::nth_element(places, places.begin() + most, {}, [&](int64_t i) { return std::pair(lots[i], i); });
    places.resize(most);
    std::ranges::sort(places);
  }
  return rows(std::move(places));
}

void Reader::for_each(const std::function<void(const Rows&)>& visit) const {
  constexpr int64_t length = 1008;
  for (int64_t block = 0; block * length < size(); ++block) {
    check_interrupt();
    visit(rows(block_of(block, length, size())));
  }
}

at::Tensor Reader::map(const Runtime& runtime, const std::string& task,
                       const std::function<at::Tensor(const Rows&)>& compute, const Ranks& ranks) const {
  const int64_t length = with_images ? images_at_once(lens.model->info()) : 126;
  const Ranks sharing = with_images && size() >= length * ranks.size() ? ranks : Ranks();  // Each gets a block.
  const Ranks::Share own = sharing.share(size(), length);
  Progress progress(task.empty() ? ProgressSink() : runtime.progress,
                    {.task = task, .unit = "image", .total = own.count});
  at::Tensor all;
  std::once_flag made;
  runtime.for_each((own.count + length - 1) / length, [&](int64_t job) {
    const int64_t block = own.first / length + job;
    const Rows part = rows(block_of(block, length, size()));
    const at::Tensor values = compute(part);
    std::call_once(made, [&] {
      Indices shape = values.sizes().vec();
      shape.front() = size();
      all = values.new_empty(shape);
    });
    all.narrow(0, block * length, values.size(0)).copy_(values);
    progress.advance(std::ssize(part.places));
  });
  if (all.defined()) sharing.merge_shares(all, length);
  return all;
}

}  // namespace unseen::ood
