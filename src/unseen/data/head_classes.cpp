#include "unseen/data/head_classes.h"

#include <map>
#include <regex>

#include "unseen/core/embedded.h"
#include "unseen/core/format.h"

namespace unseen {
namespace {

constexpr const char* use_class_map = "or map them with --class-map FILE (rows of: class, output name or number)";

std::string first_synonym(const std::string& name) { return name.substr(0, name.find(',')); }

/// The id that a name is or starts with ("n01440764_tench"), or nothing.
std::string wordnet_id_of(const std::string& name) {
  static const std::regex pattern("(n[0-9]{8})( .*)?");
  const std::string plain = folded(name).substr(0, 10);  // A regex recurses for each letter.
  std::smatch match;
  return std::regex_match(plain, match, pattern) ? match.str(1) : "";
}

/// Finds the outputs that a class name could mean.
class Lookup {
 public:
  explicit Lookup(const HeadClasses& head) : head_(head) {
    for (int64_t output = 0; output < std::ssize(head); ++output) {
      const auto& [name, wordnet_id] = head[output];
      Strings keys = split(name, ',');
      keys.push_back(name);
      for (const std::string& key : keys) {
        Indices& outputs = by_name_[folded(key)];
        if (outputs.empty() || outputs.back() != output) outputs.push_back(output);
      }
      by_id_[wordnet_id].push_back(output);
      numeral_names_ = numeral_names_ || parse_integer(name);
    }
    by_name_.erase("");
    by_id_.erase("");
  }

  std::pair<Indices, std::string> find(const std::string& name) const {
    if (const auto hit = by_id_.find(wordnet_id_of(name)); hit != by_id_.end()) return {hit->second, "WordNet id"};
    const std::optional<int64_t> number = parse_integer(name);
    if (number && !numeral_names_) {
      return {*number >= 0 && *number < std::ssize(head_) ? Indices{*number} : Indices{}, "number"};
    }
    const auto hit = by_name_.find(folded(name));
    Indices outputs = hit == by_name_.end() ? Indices{} : hit->second;
    // A head may tell "a" from "A". Where its names merely share a synonym, as ImageNet's do, the doubt stands.
    const auto is_plain = [&](int64_t output) { return !contains(head_[output].name, ','); };
    const auto differs = [&](int64_t output) { return head_[output].name != name; };
    if (std::ranges::all_of(outputs, is_plain) && !std::ranges::all_of(outputs, differs))
      std::erase_if(outputs, differs);
    return {outputs, "name"};
  }

  Strings names() const { return keys_of(by_name_); }

 private:
  const HeadClasses& head_;
  std::map<std::string, Indices> by_name_;
  std::map<std::string, Indices> by_id_;
  bool numeral_names_ = false;
};

/// Whether the data's class numbers merely count its own classes.
bool counts_its_own(const Catalog& data, const HeadClasses& head) {
  return data.serial_classes > 0 && std::ssize(head) > 2 * data.serial_classes;
}

/// Whether an unnamed head may have been trained on these numbered folders in the order of their text.
bool has_doubtful_order(const Catalog& data, const Lookup& lookup) {
  return data.classes_are_folders && data.serial_classes > 10 && data.classes.front().size() == 1 &&
         lookup.names().empty();
}

}  // namespace

HeadClasses imagenet_classes() {
  HeadClasses classes;
  for (const std::string& line : split(trimmed(embedded::imagenet_classes), '\n')) {
    const Strings cells = split(line, '\t');
    classes.push_back({cells.at(1), cells.at(0)});
  }
  return classes;
}

HeadClasses head_classes(const Strings& labels) {
  const HeadClasses imagenet = imagenet_classes();
  std::map<std::string, std::string> imagenet_names;
  for (const HeadClass& known : imagenet) imagenet_names[known.wordnet_id] = known.name;
  HeadClasses classes;
  size_t as_in_imagenet = 0;
  for (const std::string& label : labels) {
    const size_t output = classes.size();
    HeadClass& added = classes.emplace_back(HeadClass{label, wordnet_id_of(label)});
    if (label == sformat("LABEL_{}", output)) added.name.clear();
    if (imagenet_names.contains(label)) added.name = imagenet_names[label];
    if (output < imagenet.size() && folded(first_synonym(label)) == folded(first_synonym(imagenet[output].name))) {
      ++as_in_imagenet;
    }
  }
  // Published copies of the list differ in a few spellings.
  if (classes.size() == imagenet.size() && as_in_imagenet >= 950) {
    for (size_t output = 0; output < classes.size(); ++output) classes[output].wordnet_id = imagenet[output].wordnet_id;
  }
  return classes;
}

Strings labels_of(const HeadClasses& classes) {
  Strings labels;
  for (const auto& [name, wordnet_id] : classes) {
    // Only the whole of ImageNet is recognised by its names.
    const bool by_id = !wordnet_id.empty() && (name.empty() || classes.size() != 1000);
    labels.push_back(by_id ? wordnet_id : name.empty() ? sformat("LABEL_{}", labels.size()) : name);
  }
  return labels;
}

std::string short_name(const HeadClasses& head, int64_t output) {
  return head[output].name.empty() ? std::to_string(output) : first_synonym(head[output].name);
}

std::vector<std::optional<ClassMatch>> find_matches(const Catalog& data, const HeadClasses& head) {
  const Lookup lookup(head);
  const bool takes_numbers = !counts_its_own(data, head) && !has_doubtful_order(data, lookup);
  std::vector<std::optional<ClassMatch>> matches;
  for (const std::string& name : data.classes) {
    const auto [outputs, by] = lookup.find(name);
    matches.emplace_back();
    if (outputs.size() == 1 && (by != "number" || takes_numbers)) matches.back() = {outputs.front(), by};
  }
  return matches;
}

std::vector<ClassMatch> match_classes(const Catalog& data, const HeadClasses& head) {
  data.require_labels();
  const Lookup lookup(head);
  const bool is_unnamed = lookup.names().empty();
  if (has_doubtful_order(data, lookup)) {
    throw Error(
        data.source,
        "the model does not name its outputs, and folder 10 may be output 10 or, as ImageFolder sorts, output 2",
        "give the order with --labels: 0,1,2,... or, if it was trained through ImageFolder, 0,1,10,11,...");
  }
  std::vector<ClassMatch> matches;
  Strings unmatched;
  for (const std::string& name : data.classes) {
    const auto [outputs, by] = lookup.find(name);
    if (outputs.size() > 1) {
      Strings candidates;
      for (const int64_t output : outputs) {
        candidates.push_back(sformat("{} ({})", output, trimmed(head[output].wordnet_id + " " + head[output].name)));
      }
      throw Error(data.source, sformat("the class '{}' could be output {}", name, joined(candidates, " or ")),
                  sformat("name it by its number or WordNet id, {}", use_class_map));
    }
    if (outputs.empty()) {
      unmatched.push_back(name);
    } else if (by == "number" && counts_its_own(data, head)) {
      throw Error(
          data.source,
          sformat("its {} class numbers are its own, counted from the start, and say nothing of the model's {} outputs",
                  data.serial_classes, head.size()),
          sformat("use a model trained on these classes, {}", use_class_map));
    } else {
      matches.push_back({outputs.front(), by});
    }
  }
  if (!unmatched.empty() && is_unnamed && !parse_integer(unmatched.front())) {
    throw Error(data.source,
                sformat("the model does not name its outputs, so none can be matched to '{}'", unmatched.front()),
                "name them, in order, with --labels");
  }
  if (!unmatched.empty()) {
    Strings outputs;
    for (int64_t output = 0; output < std::ssize(head); ++output) outputs.push_back(short_name(head, output));
    throw Error(data.source,
                sformat("the model has no output for {} of its {}: {}. The model's outputs are {}", unmatched.size(),
                        counted(std::ssize(data.classes), "class"), listed(unmatched), listed(outputs, 5)),
                sformat("{}rename those classes, leave them out with --classes, {}. `unseen layers` needs no match",
                        suggestion(unmatched.front(), lookup.names()), use_class_map));
  }
  return matches;
}

}  // namespace unseen
