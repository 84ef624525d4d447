#include "cli/arguments.h"

#include <CLI/CLI.hpp>

#include "unseen/core/embedded.h"
#include "unseen/core/format.h"
#include "unseen/formats/table.h"

namespace unseen::cli {
namespace {

Fields presentation_fields(Presentation& presentation, std::string& config) {
  Fields fields;
  fields.add("json", &presentation.json, "Print the result as JSON, and nothing else on standard output");
  fields.add("config", &config, "Options from a TOML or JSON file; flags win").shown_as("FILE");
  fields.add("quiet", &presentation.quiet, "Show no progress");
  fields.add("help", &presentation.help, "Show this help");
  return fields;
}

CLI::Option* add_option(CLI::App& app, const Field& field) {
  const auto add = [&]<class T>(T* target) {
    if constexpr (std::is_same_v<T, bool>) {
      return app.add_flag(field.flag() + (field.name == "help" ? ",-h" : ""), *target);
    } else if constexpr (std::is_same_v<T, Strings>) {
      if (field.is_positional) return app.add_option(field.flag(), *target)->take_all();
      return app.add_option(field.flag(), *target)->delimiter(',')->allow_extra_args(false)->take_all();
    } else if constexpr (std::is_same_v<T, int64_t>) {
      // CLI11 would read "010" as octal.
      return app.add_option_function<std::string>(field.flag(), [target, &field](const std::string& text) {
        const std::optional<int64_t> number = parse_integer(text);
        if (!number) throw Error(field.flag(), sformat("'{}' is not a whole number", text), "give one, such as 10");
        *target = *number;
      });
    } else if constexpr (std::is_same_v<T, double>) {
      return app.add_option_function<std::string>(field.flag(), [target, &field](const std::string& text) {
        const std::optional<double> number = parse_number(text);
        if (!number) throw Error(field.flag(), sformat("'{}' is not a number", text), "give one, such as 0.5 or 2e-4");
        *target = *number;
      });
    } else {
      return app.add_option(field.flag(), *target);
    }
  };
  return std::visit(add, field.target);
}

/// Each key of a config file, with its values as they would be typed.
std::vector<CLI::ConfigItem> read_config(const fs::path& file) {
  const std::string text = read_text(file, 10'000'000);
  if (!trimmed(text).starts_with('{')) {
    std::istringstream stream(text);
    return CLI::ConfigTOML().from_config(stream);
  }
  std::vector<CLI::ConfigItem> items;
  const ParsedJson settings = parse_json_object(text, file, "correct it");
  for (const auto& [key, setting] : settings.items()) {
    if (setting.is_null()) continue;
    items.emplace_back().name = key;
    for (const ParsedJson& value : setting.is_array() ? setting : ParsedJson::array({setting})) {
      items.back().inputs.push_back(value.is_string() ? value.get<std::string>() : value.dump());
    }
  }
  return items;
}

void apply_config(const fs::path& file, const std::map<std::string, CLI::Option*>& options) {
  for (const CLI::ConfigItem& item : read_config(file)) {
    if (item.name == "++" || item.name == "--") continue;  // CLI11's marks around a section.
    const std::string key = option_name(item.fullname());
    if (!options.contains(key)) {
      throw Error(file, sformat("'{}' is not an option of this command", item.fullname()),
                  suggestion(key, keys_of(options)) + "--help lists them");
    }
    if (CLI::Option* option = options.at(key); option->empty() && !item.inputs.empty())
      option->add_result(item.inputs)->run_callback();
  }
}

std::string help_line(const Field& field) {
  const auto describe = [&]<class T>(const T* value) -> std::pair<std::string, std::string> {
    if constexpr (std::is_same_v<T, int64_t>) return {"N", *value == 0 ? "" : std::to_string(*value)};
    if constexpr (std::is_same_v<T, double>)
      return {"X", *value == 0 || std::isnan(*value) ? "" : sformat("{}", *value)};
    if constexpr (std::is_same_v<T, std::string>) return {"NAME", *value};
    return {std::is_same_v<T, Strings> ? "a,b" : "", ""};
  };
  const auto [placeholder, usual] = std::visit(describe, field.target);
  std::string head = "  " + field.flag();
  if (!field.is_positional) head += " " + (field.placeholder.empty() ? placeholder : field.placeholder);
  constexpr size_t column = 32;
  constexpr size_t width = 100;
  std::string line = sformat("{:<{}}", head, column - 1);
  size_t used = line.size();
  for (const std::string& word : split(field.help + (usual.empty() ? "" : " [" + usual + "]"), ' ')) {
    if (used + word.size() >= width || (line == head && used >= column)) {
      line += "\n" + std::string(column - 1, ' ');
      used = column - 1;
    }
    line += " " + word;
    used += word.size() + 1;
  }
  return line + "\n";
}

}  // namespace

Presentation parse_arguments(const Invocation& invocation, Strings arguments) {
  CLI::App app;
  app.set_help_flag();
  app.allow_extras();
  app.option_defaults()->take_last();
  Presentation presentation;
  std::string config;
  const Fields own = presentation_fields(presentation, config);
  std::map<std::string, CLI::Option*> options;
  Strings flags;
  for (const Fields* fields : {&invocation.fields(), &own}) {
    for (const Field& field : fields->all()) {
      options[field.name] = add_option(app, field);
      flags.push_back(field.flag());
    }
  }
  const std::string see_help = sformat("`unseen {} --help` lists the options", invocation.info().name);
  try {
    std::ranges::reverse(arguments);  // As CLI11 takes them.
    app.parse(arguments);
    if (!config.empty()) apply_config(config, options);
  } catch (const CLI::Error& error) {
    throw Error("", error.what(), see_help);
  }
  Strings extras = app.remaining();
  std::erase(extras, "--");
  if (extras.empty() || presentation.help) return presentation;
  const auto flag = std::ranges::find_if(extras, [](const std::string& extra) { return extra.starts_with('-'); });
  if (flag == extras.end()) {
    throw Error("", sformat("'{}' is one argument too many", extras.front()),
                "separate the items of a list with commas, and quote what holds spaces");
  }
  throw Error("", sformat("there is no option {}", *flag),
              suggestion(flag->substr(0, flag->find('=')), flags) + see_help);
}

std::string command_help(const Invocation& invocation) {
  const CommandInfo& info = invocation.info();
  Presentation presentation;
  std::string config;
  const Fields own = presentation_fields(presentation, config);
  std::string usage;
  std::string positionals;
  std::string options;
  for (const Fields* fields : {&invocation.fields(), &own}) {
    for (const Field& field : fields->all()) {
      (field.is_positional ? positionals : options) += help_line(field);
      if (field.is_positional) usage += " " + field.flag();
    }
  }
  return sformat("{}.\n\nUsage: unseen {}{} [options]\n{}\nOptions:\n{}{}", info.summary, info.name, usage, positionals,
                 options, info.example.empty() ? "" : "\nExample:\n  " + info.example + "\n");
}

std::string general_help() {
  std::string text = sformat(
      "unseen {}: how a vision model behaves on data it has never seen.\n\n"
      "Usage: unseen COMMAND [options]\n\nCommands:\n",
      embedded::version);
  for (const CommandInfo& info : commands()) text += sformat("  {:<12}{}\n", info.name, info.summary);
  return text + sformat("\nExample:\n  {}\n\n`unseen COMMAND --help` lists a command's options.\n",
                        commands().front().example);
}

}  // namespace unseen::cli
