#include "unseen/models/clip/text_head.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/linear.h>

#include "unseen/core/format.h"

namespace unseen::clip {
namespace {

/// Those that the method needs; nothing if it is not known.
std::optional<std::map<std::string, Indices>> shapes_of(const Prompts& prompts, int64_t width, int64_t joint) {
  const int64_t classes = std::ssize(prompts.classes);
  if (prompts.is_linear()) return {{{"weight", {classes, joint}}, {"bias", {classes}}}};
  if (prompts.method == "zero-shot" && !prompts.templates.empty()) return std::map<std::string, Indices>();
  const auto context = prompts.tensors.find("ctx");
  const int64_t length = context == prompts.tensors.end() || context->second.dim() < 2
                             ? 1
                             : std::max<int64_t>(context->second.size(-2), 1);
  if (prompts.method == "coop")
    return {{{"ctx", prompts.is_class_specific() ? Indices{classes, length, width} : Indices{length, width}}}};
  if (prompts.method != "cocoop") return std::nullopt;
  const int64_t hidden = meta_net_width(joint);
  return {{{"ctx", {length, width}},
           {"meta_net.linear1.weight", {hidden, joint}},
           {"meta_net.linear1.bias", {hidden}},
           {"meta_net.linear2.weight", {width, hidden}},
           {"meta_net.linear2.bias", {width}}}};
}

}  // namespace

at::Tensor Reader::witness() const {
  const c10::NoGradGuard unrecorded;
  const Sentence sentence = {tokenizer.start(), tokenizer.encode("a").front(), tokenizer.end()};
  return at::cat({tower(TextTower::prepare({sentence})).flatten().cpu(), image_mark});
}

void Reader::require_fit(const Prompts& prompts) const {
  const auto foreign = [&](const std::string& cause) {
    return Error(prompts.file, cause, "use it with the CLIP model that it was learned with");
  };
  const at::Tensor own = witness();
  if (prompts.witness.defined() &&
      (prompts.witness.sizes() != own.sizes() || !((prompts.witness - own).norm().item<double>() < 2e-3)))
    throw foreign("it was learned with other weights than these");
  auto shapes = shapes_of(prompts, tower.token_embeddings().size(1), image_mark.size(0));
  if (!shapes || !contains(Strings{"end", "middle", "front"}, prompts.position)) throw damaged_file(prompts.file);
  if (keys_of(*shapes) != keys_of(prompts.tensors)) {
    throw Error(prompts.file,
                sformat("it holds {}, but {} needs {}", listed(keys_of(prompts.tensors)), prompts.method,
                        listed(keys_of(*shapes))),
                "give a checkpoint of the prompts alone, as it was saved");
  }
  for (const auto& [name, tensor] : prompts.tensors) {
    if (tensor.sizes() != at::IntArrayRef((*shapes)[name]))
      throw foreign(c10::str("'", name, "' has shape ", tensor.sizes(), ", and this model needs ",
                             at::IntArrayRef((*shapes)[name])));
    if (!all_finite(tensor))
      throw Error(prompts.file, sformat("'{}' holds NaN or infinity", name),
                  "use a checkpoint from before training diverged");
  }
}

Strings spoken_names(const HeadClasses& classes, bool are_given) {
  Strings names;
  for (const auto& [label, id] : classes) {
    std::string name = id.empty() ? label : short_name(classes, std::ssize(names));
    if (!id.empty() && folded(name).starts_with(id)) name.erase(0, id.size());
    name = std::string(trimmed(replaced(name, "_", " ")));
    if (name.empty() || (!are_given && parse_integer(name))) {
      throw Error("", sformat("CLIP reads the names of classes, and '{}' is only a number", label),
                  "name the classes with --labels or --class-map");
    }
    names.push_back(name);
  }
  return names;
}

TextHead::TextHead(std::shared_ptr<const Reader> reader, Prompts prompts, const Strings& names)
    : reader_(std::move(reader)), prompts_(std::move(prompts)) {
  std::vector<Sentence> sentences(names.size());
  for (const std::string& text : prompts_.tensors.contains("ctx") ? Strings(1) : prompts_.templates) {
    for (int64_t label = 0; const std::string& name : names) {
      sentences[label] = marked(
          text.empty() ? with_context(name, label) : reader_->tokenizer.encode(replaced(text, "{}", name)), name);
      ++label;
    }
    texts_.push_back(TextTower::prepare(sentences));
  }
}

Sentence TextHead::marked(Indices tokens, const std::string& name) const {
  tokens.insert(tokens.begin(), reader_->tokenizer.start());
  tokens.push_back(reader_->tokenizer.end());
  const int64_t most = reader_->tower.longest_text();
  if (std::ssize(tokens) <= most) return tokens;
  throw Error("",
              sformat("the prompt for the class '{}' has {} tokens, and CLIP reads at most {}", shortened(name, 60),
                      tokens.size(), most),
              "shorten the name with --class-map, or shorten the prompt");
}

Sentence TextHead::with_context(const std::string& name, int64_t label) const {
  const int64_t length = prompts_.tensors.at("ctx").size(-2);
  const int64_t before = prompts_.position == "front" ? 0 : prompts_.position == "middle" ? length / 2 : length;
  Indices tokens = reader_->tokenizer.encode(name + ".");  // The full stop may fuse with the name's last token.
  const int64_t named = std::min(std::ssize(reader_->tokenizer.encode(name)), std::ssize(tokens));
  const int64_t first_row = prompts_.is_class_specific() ? label * length : 0;
  for (int64_t i = 0; i < length; ++i)
    tokens.insert(tokens.begin() + i + (i < before ? 0 : named), context_token(first_row + i));
  return tokens;
}

at::Tensor TextHead::weights() const {
  const TextTower& tower = reader_->tower;
  if (prompts_.tensors.contains("ctx"))
    return tower(texts_.front(), prompts_.tensors.at("ctx").flatten(0, -2).unsqueeze(0))[0] * tower.scale();
  at::Tensor sum = tower(texts_.front())[0];
  for (const std::vector<Packing>& text : std::span(texts_).subspan(1)) sum = sum + tower(text)[0];
  return ops::unit_rows(sum) * tower.scale();
}

at::Tensor TextHead::logits(const at::Tensor& embeddings) const {
  if (!is_conditional()) return at::linear(embeddings, weights());
  const auto layer = [&](const at::Tensor& x, const std::string& name) {
    return at::linear(x, prompts_.tensors.at(name + ".weight"), prompts_.tensors.at(name + ".bias"));
  };
  const at::Tensor shifts = layer(layer(embeddings, "meta_net.linear1").relu(), "meta_net.linear2");
  const at::Tensor texts = reader_->tower(texts_.front(), prompts_.tensors.at("ctx") + shifts.unsqueeze(1));
  return texts.matmul(embeddings.unsqueeze(2)).squeeze(2) * reader_->tower.scale();
}

}  // namespace unseen::clip
