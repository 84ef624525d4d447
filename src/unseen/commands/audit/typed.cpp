#include "unseen/commands/audit/findings.h"

namespace unseen::audit {

std::string command_line(const Strings& words) {
  Strings quoted = words;
  for (std::string& word : quoted) {
    const auto is_plain = [](unsigned char letter) {
      return isalnum(letter) || contains(std::string_view("@%+=:,./_-"), letter);
    };
    if (word.empty() || word.starts_with('=') || !std::ranges::all_of(word, is_plain))
      word = "'" + replaced(word, "'", R"('\'')") + "'";
  }
  return "unseen " + joined(quoted, " ");
}

Strings flags_of(const Json& options) {
  Strings flags;
  for (const auto& [name, value] : options.items()) {
    flags.push_back(Field{name}.flag());
    if (!value.is_boolean())
      flags.push_back(value.is_array()    ? joined(value, ",")
                      : value.is_string() ? value.get<std::string>()
                                          : dump_json(value));
  }
  return flags;
}

std::string Typed::operator()(const std::string& command, const Strings& further) const {
  const Inputs& inputs = analyses_.options.inputs;
  Json options = changed_options(inputs.data_options);
  if (command == "ood" || command == "cut") options.erase("split");  // There it names the images to fit to.
  options.update(changed_options(dossier_.options));
  Strings words = {command, dossier_.model, inputs.data};
  std::ranges::copy(flags_of(options), std::back_inserter(words));
  words.insert(words.end(), further.begin(), further.end());
  return command_line(words);
}

std::string Typed::classifying(const std::string& command, Strings further) const {
  const std::string& train = analyses_.options.train;
  if (!dossier_.why_probe.empty()) {
    const Strings probe = train.empty() ? Strings{"--head", "probe"} : Strings{"--train", train};
    further.insert(further.begin(), probe.begin(), probe.end());
  }
  return (*this)(command, further);
}

}  // namespace unseen::audit
