#include "unseen/models/clip/coop_file.h"

#include "unseen/core/format.h"
#include "unseen/formats/torch_file.h"

namespace unseen::clip {
namespace {

/// Whether `stored` starts with the embeddings of those tokens, to within half precision.
bool spells(const at::Tensor& stored, const Indices& tokens, const Reader& reader) {
  const at::Tensor& table = reader.tower.token_embeddings();
  if (stored.dim() != 2 || stored.size(0) < std::ssize(tokens) || stored.size(1) != table.size(1)) return false;
  const at::Tensor own = table.index_select(0, to_tensor(tokens).to(table.device())).cpu();
  return (stored.slice(0, 0, own.size(0)) - own).norm().le(1e-2 * own.norm()).item<bool>();
}

}  // namespace

Prompts read_coop_file(const fs::path& file, const std::string& position, const Reader& reader, const Strings& names,
                       const Strings& labels) {
  Prompts prompts = {.position = position, .classes = labels, .file = file};
  for (const auto& [key, tensor] : read_torch_file(file, "")) prompts.tensors[key] = tensor.to(at::kFloat).clone();
  // These two hold the embeddings of the fixed tokens, which are made anew for other classes.
  const auto starts = prompts.tensors.extract("token_prefix");
  const auto endings = prompts.tensors.extract("token_suffix");
  if (!prompts.tensors.contains("ctx") || !starts || !endings || starts.mapped().dim() != 3 ||
      endings.mapped().dim() != 3) {
    throw Error(file, "it lacks ctx, token_prefix or token_suffix, so it is no checkpoint of CoOp or CoCoOp",
                "give prompt_learner/model.pth.tar-<epoch>, or what `unseen prompt` saved");
  }
  if (!spells(starts.mapped()[0], {reader.tokenizer.start()}, reader))
    throw Error(file, "it was learned with other weights than these",
                "give the CLIP model that it was learned with as MODEL");
  prompts.method = prompts.tensors.size() > 1 ? "cocoop" : "coop";
  for (int64_t label = 0; prompts.is_class_specific() && label < std::ssize(names); ++label) {
    Indices tokens = reader.tokenizer.encode(names[label] + ".");
    tokens.push_back(reader.tokenizer.end());
    if (endings.mapped().size(0) == std::ssize(names) && spells(endings.mapped()[label], tokens, reader)) continue;
    throw Error(file, sformat("it has a context for each class, and its class {} is not '{}'", label, names[label]),
                "give the classes that it was learned on, in their order, as their split file does");
  }
  return prompts;
}

}  // namespace unseen::clip
