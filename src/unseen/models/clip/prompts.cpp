#include "unseen/models/clip/prompts.h"

#include "unseen/core/format.h"
#include "unseen/core/json.h"
#include "unseen/formats/table.h"

namespace unseen::clip {
namespace {

constexpr const char* format_name = "unseen.prompts";
constexpr const char* format_version = "1";

/// The seven that OpenAI selected for ImageNet.
const Strings ensemble = {
    "itap of a {}.",         "a bad photo of the {}.", "a origami {}.",           "a photo of the large {}.",
    "a {} in a video game.", "art of the {}.",         "a photo of the small {}."};

bool has_place(const std::string& text) { return text.find("{}") != std::string::npos; }

/// Lines without a place for the name, such as a title, are passed over.
Strings templates_in(const fs::path& file) {
  Strings templates;
  for (const std::string& line : split(read_text(file), '\n')) {
    std::string_view text = trimmed(line);
    if (text.ends_with("\",") || text.ends_with("',")) text.remove_suffix(1);  // As a list in Python or JSON has them.
    if (text.size() > 2 && text.front() == text.back() && contains(std::string_view("\"'"), text.front()))
      text = text.substr(1, text.size() - 2);
    if (has_place(line)) templates.emplace_back(text);
  }
  if (templates.empty())
    throw Error(file, "no line of it holds {}, the place of a class's name", "write one template on each line");
  return templates;
}

}  // namespace

Prompts zero_shot(const std::string& typed) {
  Strings templates;
  for (const std::string& part : split(typed.empty() ? "a photo of a {}." : typed, '|')) {
    const std::string item(trimmed(part));
    std::error_code unreadable;
    if (!has_place(item) && folded(item) != "ensemble" && !fs::is_regular_file(item, unreadable)) {
      throw Error("--templates", sformat("'{}' is no file, and has no {{}} for a class's name", item),
                  "give, say, 'a photo of a {}.', or 'ensemble'");
    }
    const Strings added = has_place(item) ? Strings{item} : folded(item) == "ensemble" ? ensemble : templates_in(item);
    templates.insert(templates.end(), added.begin(), added.end());
  }
  constexpr size_t most = 1000;
  if (templates.size() > most)
    throw Error("--templates", sformat("there are over {}", with_commas(most)), "give fewer");
  return {.templates = templates};
}

std::string Prompts::describe() const {
  if (is_linear()) return "";
  if (method != "zero-shot") {
    return sformat("{}{} ({})", counted(tensors.at("ctx").size(-2), "learned token"),
                   is_class_specific() ? " for each class" : "", method);
  }
  Strings quoted;
  for (const std::string& text : templates) quoted.push_back(sformat("'{}'", text));
  return listed(quoted, 10);
}

std::string Prompts::bytes() const {
  NamedTensors all = tensors;
  for (auto& [name, tensor] : all) tensor = tensor.detach().cpu();
  if (witness.defined()) all["witness"] = witness;
  const Json about = {{"method", method},   {"templates", templates}, {"position", position},
                      {"classes", classes}, {"shots", shots},         {"backbone", backbone}};
  return safetensors_bytes(
      {all, {{"format", format_name}, {"format_version", format_version}, {"about", dump_json(about)}}});
}

std::optional<Prompts> find_prompts(const fs::path& path) {
  std::error_code absent;
  const std::array places = {path, path / prompts_file, path / "prompts" / prompts_file};
  const auto* file =
      std::ranges::find_if(places, [&](const fs::path& place) { return fs::is_regular_file(place, absent); });
  if (file == places.end() || file->extension() != ".safetensors") return std::nullopt;
  Safetensors content = read_safetensors(*file);
  if (content.metadata["format"] != format_name) return std::nullopt;
  if (content.metadata["format_version"] != format_version)
    throw Error(*file, "a later release of unseen wrote it", "upgrade");
  Prompts prompts = {.file = *file};
  for (const auto& [name, tensor] : content.tensors)
    (name == "witness" ? prompts.witness : prompts.tensors[name]) = tensor.to(at::kFloat).clone();
  try {
    const ParsedJson about = parse_json_object(content.metadata["about"], *file, "copy it again");
    about.at("method").get_to(prompts.method);
    about.at("templates").get_to(prompts.templates);
    about.at("position").get_to(prompts.position);
    about.at("classes").get_to(prompts.classes);
    about.at("backbone").get_to(prompts.backbone);
    prompts.shots = about.value("shots", Strings());
  } catch (const ParsedJson::exception&) {
    throw damaged_file(*file);
  }
  return prompts;
}

}  // namespace unseen::clip
