#pragma once

#include <cstdint>
#include <deque>
#include <limits>
#include <string>
#include <variant>

#include "unseen/core/json.h"
#include "unseen/core/text.h"

namespace unseen {

/// One option: its name, its help, the variable that it sets and the values that it accepts. A number that is NaN has
/// not been given.
struct Field {
  using Target = std::variant<bool*, int64_t*, double*, std::string*, Strings*>;

  std::string name;  ///< With underscores; the command line shows dashes.
  Target target;
  std::string help;
  std::string placeholder;
  Strings choices;
  int64_t least = 0;
  int64_t most = std::numeric_limits<int64_t>::max();
  bool is_positional = false;
  bool is_required = false;

  Field& shown_as(std::string text);
  Field& one_of(Strings names);
  Field& between(int64_t low, int64_t high);
  Field& positional();
  Field& required();

  /// As the user types it: "--per-class", or "MODEL".
  std::string flag() const;
};

/// The name of the option that a file's key stands for, in whatever letter case, and with `-` or `_`.
std::string option_name(const std::string& key);

/// The description of a command's options, from which flags, config keys, help and the record of a run all derive.
/// An options struct lists its members once, in `void describe(Fields&)`.
class Fields {
 public:
  Field& add(std::string name, Field::Target target, std::string help);

  const std::deque<Field>& all() const { return fields_; }
  bool has(const std::string& name) const { return contains(names(), name); }
  Strings names() const;
  Field& at(const std::string& name);

  /// Sets an option as a structured file gives it. Errors name the file, `where`.
  void set(const std::string& key, const Json& value, const std::string& where);
  /// Checks the values that a front end has set, and gives choices their listed spelling.
  void validate() const;
  /// The current values, in the form of a config file.
  Json values() const;
  /// Those that differ from the values of `usual`, which describes the same options.
  Json changed_from(const Fields& usual) const;

 private:
  std::deque<Field> fields_;
};

/// The description of an options struct, which must outlive it.
template <class Options>
Fields fields_of(Options& options) {
  Fields fields;
  options.describe(fields);
  return fields;
}

/// The options that are not at their defaults, by name.
template <class Options>
Json changed_options(Options options) {
  Options usual;
  return fields_of(options).changed_from(fields_of(usual));
}

}  // namespace unseen
