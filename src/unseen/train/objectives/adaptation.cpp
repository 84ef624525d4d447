#include "unseen/train/objectives/adaptation.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/linear.h>

#include "unseen/train/first_head.h"
#include "unseen/train/parameters.h"

namespace unseen::adapt {

const std::vector<Method>& methods() {
  static const std::vector<Method> all = {adversarial(), minimax_entropy(), self_supervised()};
  return all;
}

Start::Start(at::Tensor source_embeddings, Indices source_labels)
    : source(std::move(source_embeddings)), labels(std::move(source_labels)) {
  const Indices rows = balanced_rows(labels, 10'000, 25);
  const at::Tensor some = source.index_select(0, to_tensor(rows));
  head = cosine_head(some, gathered(labels, rows));
  length = mean_length(some);
}

Adaptation::Adaptation(const Setting& setting, Head head)
    : labels_(setting.start.labels),
      length_(setting.start.length),
      steps_(setting.steps),
      strength_(setting.strength),
      head_{trainable(setting.start.head, setting.device)} {
  if (head == Head::linear) head_.bias = trainable(head_.weight.new_zeros({head_.weight.size(0)}), setting.device);
}

void Adaptation::begin_step(int64_t done) {
  ramp_ = strength_ * std::tanh(5 * static_cast<double>(done + 1) / static_cast<double>(steps_));
}

at::Tensor Adaptation::logits(const at::Tensor& embeddings) const {
  const at::Tensor scaled = head_.bias.defined() ? embeddings / length_ : ops::unit_rows(embeddings);
  return at::linear(scaled / head_temperature, head_.weight, head_.bias);
}

at::Tensor Adaptation::added_loss(const at::Tensor& source, const at::Tensor& /*target*/,
                                  const std::vector<Batch>& /*batches*/) {
  return source.new_zeros({});
}

at::Tensor Adaptation::loss(const NativeModel& model, const std::vector<Batch>& batches) {
  std::vector<at::Tensor> images;
  images.reserve(batches.size());
  for (const Batch& batch : batches) images.push_back(batch.tensors.at("image"));
  // As one batch, so that a batch norm is trained on the statistics that it will be left with.
  const at::Tensor embeddings = model.output(at::cat(images), embedding_name).to(at::kFloat);
  const at::Tensor source = embeddings.slice(0, 0, images.front().size(0));
  const at::Tensor truth = to_tensor(gathered(labels_, batches.front().rows)).to(source.device());
  return at::cross_entropy_loss(logits(source), truth) +
         added_loss(source, embeddings.slice(0, source.size(0)), batches);
}

void Adaptation::publish(const NativeModel& model) const {
  const c10::NoGradGuard unrecorded;
  const auto& [weight, bias] = model.heads().front();
  weight.copy_(head_.weight / (length_ * head_temperature));
  head_.bias.defined() ? bias.copy_(head_.bias) : bias.zero_();
}

NamedTensors Adaptation::state() const {
  NamedTensors tensors = {{"head.weight", head_.weight}};
  if (head_.bias.defined()) tensors["head.bias"] = head_.bias;
  return tensors;
}

}  // namespace unseen::adapt
