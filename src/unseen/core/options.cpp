#include "unseen/core/options.h"

#include "unseen/core/error.h"
#include "unseen/core/format.h"

namespace unseen {
namespace {

void check(const Field&, bool) {}

template <class Number>
  requires std::is_arithmetic_v<Number>
void check(const Field& field, Number value) {
  if (!(value < field.least || value > field.most)) return;
  const bool low = value < field.least;
  throw Error(field.flag(), sformat("{} is too {}", value, low ? "small" : "large"),
              low ? sformat("give {} or more", field.least) : sformat("give at most {}", field.most));
}

void check(const Field& field, std::string& value) {
  if (field.is_required && value.empty()) {
    throw Error("", field.flag() + " is missing", sformat("give {}: {}", field.flag(), field.help));
  }
  if (field.choices.empty()) return;
  const auto choice = std::ranges::find(field.choices, folded(value), folded);
  if (choice == field.choices.end()) {
    throw Error(field.flag(), sformat("'{}' is not one of its values", value),
                suggestion(value, field.choices) + "choose from " + joined(field.choices, ", "));
  }
  value = *choice;
}

void check(const Field& field, Strings& values) {
  for (std::string& value : values) value = field.is_positional ? value : std::string(trimmed(value));
  std::erase(values, "");
  for (std::string& value : values) check(field, value);
}

}  // namespace

Field& Field::shown_as(std::string text) {
  placeholder = std::move(text);
  return *this;
}

Field& Field::one_of(Strings names) {
  choices = std::move(names);
  return shown_as(joined(choices, "|"));
}

Field& Field::between(int64_t low, int64_t high) {
  least = low;
  most = high;
  return *this;
}

Field& Field::positional() {
  is_positional = true;
  return *this;
}

Field& Field::required() {
  is_required = true;
  return *this;
}

std::string Field::flag() const {
  if (!is_positional) return "--" + replaced(name, "_", "-");
  std::string upper = name;
  std::ranges::transform(upper, upper.begin(), [](unsigned char letter) { return std::toupper(letter); });
  return upper;
}

Field& Fields::add(std::string name, Field::Target target, std::string help) {
  return fields_.emplace_back(Field{.name = std::move(name), .target = target, .help = std::move(help)});
}

std::string option_name(const std::string& key) { return replaced(folded(key), " ", "_"); }

Strings Fields::names() const {
  Strings names(fields_.size());
  std::ranges::transform(fields_, names.begin(), &Field::name);
  return names;
}

Field& Fields::at(const std::string& name) {
  return fields_.at(std::ranges::find(fields_, name, &Field::name) - fields_.begin());
}

void Fields::set(const std::string& key, const Json& value, const std::string& where) {
  const auto assign = [&]<class T>(T* target) {
    const auto require = [&](bool fits, const char* kind) {
      if (!fits)
        throw Error(where, sformat("'{}' is {}", key, shortened(dump_json(value), 80)), sformat("give {}", kind));
    };
    if constexpr (std::is_same_v<T, Strings>) {
      require(!value.is_object(), "a list");
      target->clear();
      for (const Json& item : value.is_string() ? Json(split(value.get<std::string>(), ',')) : value)
        target->push_back(item.is_string() ? item.get<std::string>() : dump_json(item));
    } else {
      if constexpr (std::is_same_v<T, bool>) require(value.is_boolean(), "true or false, without quotes");
      if constexpr (std::is_same_v<T, int64_t>) require(value.is_number_integer(), "a whole number, without quotes");
      if constexpr (std::is_same_v<T, double>) require(value.is_number(), "a number, without quotes");
      if constexpr (std::is_same_v<T, std::string>) require(value.is_string(), "text, in quotes");
      value.get_to(*target);
    }
  };
  std::visit(assign, at(key).target);
}

void Fields::validate() const {
  for (const Field& field : fields_) std::visit([&](auto* value) { check(field, *value); }, field.target);
}

Json Fields::changed_from(const Fields& usual) const {
  Json changed = values();
  const Json defaults = usual.values();
  for (const auto& [name, value] : defaults.items()) {
    if (dump_json(changed[name]) == dump_json(value)) changed.erase(name);  // As text, where NaN is itself.
  }
  return changed;
}

Json Fields::values() const {
  Json values = Json::object();
  for (const Field& field : fields_) std::visit([&](auto* value) { values[field.name] = *value; }, field.target);
  return values;
}

}  // namespace unseen
