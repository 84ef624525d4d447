#pragma once

#include <cstdint>
#include <cstring>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "unseen/core/files.h"

namespace unseen {

/// A Python object as inert data. A call is only recorded: its name is never looked up, let alone run.
struct Pickled {
  enum class Kind : uint8_t { other, integer, text, sequence, dict, global, call, persistent };

  Kind kind = Kind::other;
  int64_t integer = 0;
  std::string_view text;  ///< A string or bytes; or the "module.name" of a global, or of what a call calls.
  /// The elements of a sequence; the arguments of a call; or the one id of a persistent object.
  std::vector<const Pickled*> items;
  std::vector<std::pair<const Pickled*, const Pickled*>> entries;  ///< Of a dict, or set on the result of a call.
  const Pickled* state = nullptr;

  /// The value under a string key, or null.
  const Pickled* find(std::string_view key) const;
};

/// Reads pickles, and the raw bytes between them, from one stream. What it returns lives as long as it does.
class Unpickler {
 public:
  /// `path` is for messages.
  Unpickler(Mapping bytes, fs::path path) : bytes_(std::move(bytes)), path_(std::move(path)) {}

  /// The next pickle, of protocol 2 or later. One that would run a program if Python loaded it is refused.
  const Pickled& load();

  std::string_view take(uint64_t count);
  template <class T>
  T number() {
    T value{};
    std::memcpy(&value, take(sizeof value).begin(), sizeof value);
    return value;
  }
  size_t position() const { return position_; }
  /// The ids of all the persistent objects so far.
  std::vector<const Pickled*> persistent_ids() const;

 private:
  class Machine;

  Mapping bytes_;
  fs::path path_;
  size_t position_ = 0;
  std::deque<Pickled> objects_;
  std::deque<std::string> names_;
};

}  // namespace unseen
