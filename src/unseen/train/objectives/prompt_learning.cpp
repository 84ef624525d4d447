#include "unseen/train/objectives/prompt_learning.h"

#include <ATen/ops/cross_entropy_loss.h>

#include "unseen/core/format.h"
#include "unseen/train/parameters.h"

namespace unseen::clip {
namespace {

class PromptLearning final : public Objective {
 public:
  PromptLearning(TextHead head, NamedTensors tensors, Indices labels, at::Tensor views, uint64_t seed)
      : head_(std::move(head)),
        tensors_(std::move(tensors)),
        labels_(std::move(labels)),
        views_(std::move(views)),
        seed_(seed) {}

  at::Tensor loss(const NativeModel& model, const std::vector<Batch>& batches) override {
    const at::Tensor logits = head_.logits(embeddings_of(batches.front(), model));
    return at::cross_entropy_loss(logits, to_tensor(gathered(labels_, batches.front().rows)).to(logits.device()));
  }

  void begin_step(int64_t done) override { step_ = done; }
  bool trains_model() const override { return false; }
  /// CoOp's loss could be divided too, but each part would then read all the text again.
  bool is_separable() const override { return head_.is_conditional(); }
  NamedTensors state() const override { return tensors_; }

 private:
  at::Tensor embeddings_of(const Batch& batch, const NativeModel& model) const {
    const c10::NoGradGuard frozen;
    if (!views_.defined()) return model.output(batch.tensors.at("image"), embedding_name);
    Indices places = batch.rows;
    for (int64_t& place : places)
      place += views_.size(1) * QuickRandom(seed_, sformat("view {} {}", step_, place)).below(views_.size(0));
    return views_.flatten(0, 1).index_select(0, to_tensor(places)).to(model.info().device);
  }

  TextHead head_;
  NamedTensors tensors_;
  Indices labels_;
  at::Tensor views_;
  uint64_t seed_;
  int64_t step_ = 0;
};

}  // namespace

Prompts new_prompts(const ContextStart& start, const Reader& reader, int64_t classes, uint64_t seed) {
  const at::Tensor& table = reader.tower.token_embeddings();
  const int64_t width = table.size(1);
  Random random(seed, "context");
  Indices shape = {start.phrase.empty() ? start.length : std::ssize(start.phrase), width};
  if (start.is_class_specific) shape.insert(shape.begin(), classes);
  const at::Tensor context = generated(shape, [&] { return 0.02 * random.normal(); });
  if (!start.phrase.empty()) context.copy_(table.index_select(0, to_tensor(start.phrase).to(table.device())));

  Prompts prompts = {.method = start.method, .position = start.position};
  prompts.tensors["ctx"] = trainable(context, table.device());
  if (start.method != "cocoop") return prompts;
  const int64_t joint = reader.image_mark.size(0);
  const auto add_layer = [&](const std::string& name, int64_t inputs, int64_t outputs) {
    const auto [weight, bias] = new_layer(inputs, outputs, random, table.device());
    prompts.tensors.insert({{name + ".weight", weight}, {name + ".bias", bias}});
  };
  add_layer("meta_net.linear1", joint, meta_net_width(joint));
  add_layer("meta_net.linear2", meta_net_width(joint), width);
  return prompts;
}

std::unique_ptr<Objective> prompt_learning(TextHead head, NamedTensors tensors, Indices labels, at::Tensor views,
                                           uint64_t seed) {
  return std::make_unique<PromptLearning>(std::move(head), std::move(tensors), std::move(labels), std::move(views),
                                          seed);
}

double coop_rate(double highest, int64_t epoch, int64_t epochs) {
  if (epoch == 0) return 1e-5;
  return highest * (1 + std::cos(std::numbers::pi * static_cast<double>(epoch - 1) / static_cast<double>(epochs))) / 2;
}

}  // namespace unseen::clip
