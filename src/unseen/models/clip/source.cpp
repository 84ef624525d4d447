#include "unseen/models/clip/source.h"

#include "unseen/core/format.h"

namespace unseen::clip {

Source::Source(std::shared_ptr<Repository> repository, Config config, std::vector<fs::path> files,
               std::string state_key, std::optional<Prompts> given)
    : config(std::move(config)),
      shape(this->config),
      prompts(std::move(given)),
      repository_(std::move(repository)),
      files_(std::move(files)),
      state_key_(std::move(state_key)) {
  if (const auto head = prompts ? std::nullopt : repository_->find(head_file)) prompts = find_prompts(*head);
}

Weights Source::weights(Tower tower) const {
  Weights all(files_, state_key_, config.file().filename());
  keep_tower(all, shape, tower);
  return all;
}

std::shared_ptr<Reader> Source::reader() const {
  Tokenizer tokenizer(*repository_);
  if (tokenizer.size() > shape.vocabulary) {
    throw Error(config.file(),
                sformat("the tokenizer has {} tokens, and the model only {}", tokenizer.size(), shape.vocabulary),
                "take both from the same checkpoint");
  }
  TextTower tower(weights(Tower::text), shape);
  const Weights image = weights(Tower::image);
  const int64_t width = shape.image.width;
  const at::Tensor sums = shape.stages.empty()
                              ? load_projection(image, shape, width)(at::empty({width}, at::kFloat).fill_(1))
                              : image.get("attnpool.c_proj.weight", {shape.joint, width}).sum(1);
  return std::make_shared<Reader>(Reader{std::move(tokenizer), std::move(tower), ops::unit_rows(sums)});
}

std::map<std::string, std::string> Source::small_files() const {
  std::map<std::string, std::string> files;
  for (const char* name : {shape.is_open_clip ? "open_clip_config.json" : "config.json", "tokenizer.json",
                           "tokenizer_config.json", "vocab.json", "merges.txt"}) {
    if (const auto file = repository_->find(name)) files[name] = read_file(*file, 100'000'000);
  }
  return files;
}

}  // namespace unseen::clip
