#include "unseen/commands/audit/options.h"

#include <regex>

#include "unseen/core/format.h"
#include "unseen/data/corruptions/corruption.h"

namespace unseen::audit {

void Sizes::describe(Fields& fields) {
  fields.add("test", &test, "");
  fields.add("train", &train, "");
  fields.add("layers", &layers, "");
  fields.add("shifted", &shifted, "");
  fields.add("compared", &compared, "");
  fields.add("corrupted", &corrupted, "");
  fields.add("severities", &severities, "").between(0, unseen::severities);
}

Sizes Sizes::parse(const Strings& typed) {
  Sizes sizes;
  Fields fields = fields_of(sizes);
  for (const std::string& item : typed) {
    const Strings sides = split(item, '=');
    const std::string name = option_name(sides.front());
    const int64_t count = parse_integer(trimmed(sides.back())).value_or(0);
    if (!fields.has(name) || sides.size() != 2 || count < 1 || count > fields.at(name).most) {
      throw Error("--sizes", sformat("'{}' is not a size", item),
                  sformat("{}give, say, test=500: at least 1, and at most 5 severities. The names are {}",
                          fields.has(name) ? "" : suggestion(name, fields.names()), listed(fields.names())));
    }
    fields.set(name, count, "--sizes");
  }
  return sizes;
}

void Sizes::fill_from(Sizes other) {
  Fields own = fields_of(*this);
  const Json decided = values();
  const Json offered = other.values();
  for (const auto& [name, count] : offered.items()) {
    if (decided[name] == 0) own.set(name, count, "");
  }
}

Json Sizes::values() const {
  Sizes copy = *this;
  return fields_of(copy).values();
}

Strings Sizes::typed() const {
  Strings items;
  const Json all = values();
  for (const auto& [name, count] : all.items()) {
    if (count != 0) items.push_back(sformat("{}={}", name, count.get<int64_t>()));
  }
  return items;
}

void AuditOptions::describe(Fields& fields) {
  fields.add("budget", &budget, "Take as many images as fit in this time, such as 90s, 5m or 1h").shown_as("TIME");
  fields.add("train", &train, "The training images, unless they are a split of DATA").shown_as("DATA");
  fields.add("shifted", &shifted, "Images from where the model will be used, with or without labels")
      .shown_as("NAME=DATA");
  fields.add("outliers", &outliers, "Images that the detector should catch; by default, some classes are held out")
      .shown_as("DATA");
  fields.add("baseline", &baseline, "An earlier audit's result; exit with 2 if the model is significantly worse")
      .shown_as("FILE");
  fields
      .add("sizes", &sizes,
           "The most images for each part: test, train, layers, shifted, compared, corrupted; and severities")
      .shown_as("NAME=N");
  fields.add("head", &head, "What classifies; auto is a probe if the model has no head for these classes")
      .one_of({"auto", "model", "probe"});
  inputs.describe(fields);
  fields.at("model").shown_as("MODELS").help += "; or several, with commas, to compare them";
  fields.at("split").help = "Splits to test on; by default test, else val, else train";
}

Strings AuditOptions::models() const {
  std::error_code too_long;
  if (fs::exists(inputs.model, too_long)) return {inputs.model};
  Strings names;
  for (const std::string& item : split(inputs.model, ',')) {
    std::string name(trimmed(item));
    if (name.starts_with("~/")) name.replace(0, 1, environment("HOME").value_or("~"));  // A shell leaves it there.
    if (contains(names, name)) throw Error("MODEL", sformat("'{}' is given twice", name), "give each model once");
    if (!name.empty()) names.push_back(name);
  }
  if (names.empty()) throw Error("", "MODEL is missing", "give a Hugging Face id, or a checkpoint's folder");
  return names;
}

double AuditOptions::seconds() const {
  if (budget.empty()) return 0;
  static const std::regex span(R"(^ *(\d{1,6}(?:\.\d{1,6})?) *(h(?:ou)?r?|m(?:in(?:ute)?)?|s(?:ec(?:ond)?)?)(s?))",
                               std::regex::icase);
  double total = 0;
  std::string rest = budget;
  for (std::smatch parts; std::regex_search(rest, parts, span) && folded(parts.str(2) + parts.str(3)) != "ms";
       rest = parts.suffix()) {
    const char unit = folded(parts.str(2)).front();
    total += parse_number(parts.str(1)).value_or(0) * (unit == 'h' ? 3600 : unit == 'm' ? 60 : 1);
  }
  if (total == 0 || !trimmed(rest).empty())
    throw Error("--budget", sformat("'{}' is not a time with its unit", budget), "give, say, 90s, 5m or 1h30m");
  return total;
}

}  // namespace unseen::audit
