#include "unseen/commands/study_plan.h"

#include <regex>

#include "unseen/commands/divided_data.h"
#include "unseen/core/format.h"
#include "unseen/formats/toml.h"
#include "unseen/metrics/separability.h"

namespace unseen {
namespace {

constexpr size_t most_entries = 1000;

/// With each key spelt as its option is, and each path as seen from here.
Json tidied(const Json& table, const fs::path& file, const fs::path& root) {
  Json options = Json::object();
  for (const auto& [typed, value] : table.items()) {
    const std::string key = option_name(typed);
    if (options.contains(key)) throw Error(file, sformat("'{}' is given twice", typed), "remove one");
    if (key == "out") throw Error(file, "'out' cannot be set in the file", "give --out on the command line");
    options[key] = value;
    if (!value.is_string() || value.get<std::string>().empty()) continue;
    const fs::path path = (root / value.get<std::string>()).lexically_normal();
    const bool may_be_a_name = contains(Strings{"model", "arch", "labels"}, key);
    if (std::error_code absent;
        may_be_a_name ? fs::exists(path, absent) : contains(Strings{"data", "root", "class_map"}, key))
      options[key] = path.string();
  }
  return options;
}

/// Takes the list under `key` out of the file's options. Each entry sets the option `source`, and perhaps others.
std::vector<StudyPlan::Entry> take_entries(Json& table, const std::string& key, const std::string& source,
                                           const fs::path& file, const fs::path& root) {
  Json listed = Json::array();
  for (const std::string& typed : keys_of(table.get_ref<const Json::object_t&>())) {
    if (option_name(typed) != key && option_name(typed) != source) continue;
    for (const Json& item : table[typed].is_array() ? table[typed] : Json::array({table[typed]}))
      listed.push_back(item);
    table.erase(typed);
  }
  const std::string usage =
      sformat(R"(write {0} = ["a", "b"], or for each a [[{0}]] table with {1} = "a")", key, source);
  if (listed.empty() || listed.size() > most_entries)
    throw Error(file, sformat("it must list between 1 and {} {}", most_entries, key == "data" ? "data sets" : key),
                usage);
  std::vector<StudyPlan::Entry> entries;
  for (const Json& item : listed) {
    Json options = tidied(item.is_object() ? item : Json{{source, item}}, file, root);
    if (!options.value(source, Json()).is_string())
      throw Error(file, sformat("an entry of '{}' has no '{}'", key, source), usage);
    if (options.contains("seed"))
      throw Error(file, sformat("an entry of '{}' has a seed of its own", key),
                  "list the seeds at the top of the file");
    const Json given = options.value(
        "name", Json(short_path(item.is_string() ? item.get<std::string>() : options[source].get<std::string>())));
    const std::string name = given.is_string() ? given.get<std::string>() : dump_json(given);
    options.erase("name");
    const std::string folder = std::regex_replace(shortened(name, 60), std::regex(R"([/\\:\s]+|^\.+|^$)"), "-");
    if (contains(entries | std::views::transform([](const auto& entry) { return folded(entry.folder); }),
                 folded(folder)))
      throw Error(file, sformat("two entries of '{}' are called '{}'", key, name), "give each a `name` of its own");
    entries.push_back({name, printable(folder), options, std::ssize(entries) + 1});
  }
  return entries;
}

/// Models that were scored on other images, or in another way, could not be compared.
void require_comparable(const StudyPlan::Entry& model, const fs::path& file) {
  Fields shared;
  DataOptions data;
  HoldOut hold_out;
  SeparabilityOptions scoring;
  data.describe(shared);
  hold_out.describe(shared);
  scoring.describe(shared);
  for (const auto& [key, value] : model.options.items()) {
    if (!shared.has(key) && key != "data" && key != "protocol") continue;
    throw Error(file,
                sformat("the model '{}' has its own '{}', so its scores could not be compared with the others'",
                        model.name, key),
                "set it at the top of the file, or with a data set");
  }
}

}  // namespace

Indices parse_seeds(const Strings& typed, const std::string& where) {
  Indices seeds;
  for (const std::string& text : typed) {
    const int64_t seed = parse_integer(trimmed(text)).value_or(-1);
    if (seed < 0 || contains(seeds, seed) || seeds.size() == most_entries)
      throw Error(where, sformat("'{}' cannot be one of the seeds", text),
                  "give distinct whole numbers, such as 0, 1, 2");
    seeds.push_back(seed);
  }
  return seeds;
}

StudyPlan::StudyPlan(const fs::path& file, const fs::path& root) {
  Json table = read_toml(file);
  models = take_entries(table, "models", "model", file, root);
  for (const Entry& model : models) require_comparable(model, file);
  data_sets = take_entries(table, "data", "data", file, root);
  common = tidied(table, file, root);
  Strings typed;
  Fields fields;
  fields.add("seeds", &typed, "");
  for (const char* key : {"seed", "seeds"}) {
    if (common.contains(key)) fields.set("seeds", common[key], file);
    common.erase(key);
  }
  seeds = parse_seeds(typed, file);
}

std::vector<StudyPlan::Entry> StudyPlan::chosen(const std::vector<Entry>& entries, const Strings& named,
                                                const std::string& option) {
  Strings names(entries.size());
  std::ranges::transform(entries, names.begin(), &Entry::name);
  Indices kept;
  for (const std::string& name : named) {
    const int64_t found = std::ranges::find(names, folded(name), folded) - names.begin();
    if (found == std::ssize(names))
      throw Error(option, sformat("the study has no '{}'", name),
                  suggestion(name, names) + "it has " + listed(names, 30));
    if (!contains(kept, found)) kept.push_back(found);
  }
  return named.empty() ? entries : gathered(entries, kept);
}

Json StudyPlan::options_for(const Entry& data, const Entry& model) const {
  const auto merged = [&](const Entry& of) {
    Json options = {{"steps", 0}};
    for (const Json* more : {&common, &data.options, &of.options}) options.update(*more);
    return options;
  };
  Json options = merged(model);
  if (options["steps"] == 0 &&
      std::ranges::any_of(models, [&](const Entry& other) { return merged(other)["steps"] != 0; }))
    options["as_trained"] = true;
  return options;
}

}  // namespace unseen
