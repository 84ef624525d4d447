#include "unseen/models/clip/text_tower.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/where.h>

#include "unseen/core/interrupt.h"
#include "unseen/ops/attention.h"
#include "unseen/ops/backward.h"

namespace unseen::clip {
namespace {

constexpr int64_t most_tokens = 1600;

/// [rows, length, length]: 0 where a token may look, which is back along its own sentence and the shared start.
at::Tensor causal_mask(const at::Tensor& owners) {
  const at::Tensor places = at::arange(owners.size(1), owners.options());
  const at::Tensor keys = owners.unsqueeze(1);
  const at::Tensor is_own = (keys == owners.unsqueeze(2)).logical_or(keys == Packing::shared);
  return is_own.logical_and(places <= places.unsqueeze(1)).logical_not().to(at::kFloat) * -3e4;
}

/// From [variants * rows, length, width], the tokens at `ends`.
at::Tensor at_ends(const at::Tensor& x, const at::Tensor& ends) {
  return x.gather(1, ends.repeat({x.size(0) / ends.size(0), 1}).unsqueeze(2).expand({-1, -1, x.size(2)}));
}

}  // namespace

TextTower::TextTower(const Weights& weights, const Shape& shape)
    : heads_(shape.text.heads),
      tokens_(weights.get("token_embedding.weight", {shape.vocabulary, shape.text.width})),
      positions_(weights.get("embeddings.position_embeddings", {shape.longest_text, shape.text.width})),
      norm_((weights / "layernorm").layer_norm(shape.text.width, shape.text.epsilon)),
      project_(load_projection(weights, shape, shape.text.width)),
      scale_(std::exp(weights.get("logit_scale", at::IntArrayRef()).item<double>())) {
  for (int64_t i = 0; i < shape.text.depth; ++i)
    blocks_.push_back(load_block(weights / "encoder.layer" / i, shape.text));
  weights.require_all_used();
  tensors_ = weights.taken();
}

std::vector<Packing> TextTower::prepare(const std::vector<Sentence>& sentences) { return pack(sentences, most_tokens); }

at::Tensor TextTower::embed(const Packing& part, const at::Tensor& context) const {
  const at::Tensor tokens = part.tokens.flatten().to(tokens_.device());
  at::Tensor x = tokens_.index_select(0, tokens.clamp_min(0));
  if (context.defined())
    x = at::where((tokens < 0).unsqueeze(1), context.index_select(1, (context_token(0) - tokens).clamp_min(0)), x);
  x = x + positions_.index_select(0, part.positions.flatten().to(x.device()));
  return x.view({-1, part.tokens.size(1), x.size(-1)});
}

at::Tensor TextTower::run(const Packing& part, const at::Tensor& context) const {
  check_interrupt();
  const ops::Int8Scope unquantised({}, 1);
  at::Tensor x = embed(part, context);
  const at::Tensor ends = part.ends.to(x.device());
  const at::Tensor mask = causal_mask(part.owners.to(x.device()));
  const auto by_head = [&](const at::Tensor& rows) {
    return rows.unsqueeze(1).expand({-1, heads_, -1, -1}).contiguous();
  };
  const at::Tensor bias = by_head(mask);
  for (const TransformerBlock& block : blocks_) {
    const std::vector<at::Tensor> qkv = block.qkv(block.norm(x)).chunk(3, -1);
    const bool is_last = &block == &blocks_.back();  // Of which only the ends are read.
    const at::Tensor mixed = ops::attention(is_last ? at_ends(qkv[0], ends) : qkv[0], qkv[1], qkv[2],
                                            {.heads = heads_, .bias = is_last ? by_head(at_ends(mask, ends)) : bias});
    x = block.feed_forward(block.project(mixed, /*residual=*/is_last ? at_ends(x, ends) : x));
  }
  const ops::PrecisionScope exact(ops::Precision::fp32);
  return ops::unit_rows(
      project_(norm_(x.view({-1, ends.numel(), x.size(2)}).index_select(1, part.filled.to(x.device())))));
}

at::Tensor TextTower::run_again_later(const Packing& part, const at::Tensor& context) const {
  at::Tensor vectors;
  {
    const c10::NoGradGuard unrecorded;
    vectors = run(part, context.detach());
  }
  const auto precision = ops::operand_type() == at::kFloat ? ops::Precision::fp32 : ops::Precision::bf16;
  return ops::with_backward(
      vectors, {context}, {context}, [this, part, precision](const at::Tensor& pull, const ops::Tensors& saved) {
        const ops::PrecisionScope same(precision);  // A GPU's gradients are worked out on another thread.
        return ops::Tensors{
            ops::gradient_at(saved[0], [&](const at::Tensor& x) { return (run(part, x) * pull).sum(); })};
      });
}

at::Tensor TextTower::operator()(const std::vector<Packing>& parts, const at::Tensor& context) const {
  const int64_t together = std::max<int64_t>(most_tokens / parts.front().tokens.numel(), 1);
  const std::vector<at::Tensor> groups = context.defined() ? context.split(together) : std::vector<at::Tensor>(1);
  const bool saves_memory =
      c10::GradMode::is_enabled() && ops::needs_gradient(context) && groups.size() * parts.size() > 1;
  std::vector<at::Tensor> by_group;
  by_group.reserve(groups.size());
  for (const at::Tensor& group : groups) {
    std::vector<at::Tensor> by_part;
    by_part.reserve(parts.size());
    for (const Packing& part : parts) by_part.push_back(saves_memory ? run_again_later(part, group) : run(part, group));
    by_group.push_back(at::cat(by_part, 1));
  }
  return at::cat(by_group);
}

}  // namespace unseen::clip
