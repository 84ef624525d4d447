#pragma once

#include <optional>
#include <string>

#include "unseen/core/files.h"
#include "unseen/core/json.h"
#include "unseen/core/tensor.h"
#include "unseen/core/text.h"
#include "unseen/data/recipe.h"
#include "unseen/ops/activation.h"

namespace unseen {

/// A checkpoint's JSON settings. A key that is absent or null takes the fallback; a wrong value is an Error naming it.
class Config {
 public:
  explicit Config(const fs::path& file);
  /// `file` is for messages.
  Config(fs::path file, ParsedJson json) : file_(std::move(file)), json_(std::move(json)) {}

  const ParsedJson& json() const { return json_; }
  bool has(const std::string& key) const;
  const ParsedJson& raw(const std::string& key) const { return json_.at(key); }
  Config section(const std::string& key) const;

  template <class T>
  T get(const std::string& key, const T& fallback) const {
    require_moderate(key);
    try {
      return has(key) ? raw(key).get<T>() : fallback;
    } catch (const ParsedJson::exception&) {
      throw unsupported(key);
    }
  }
  std::string text(const std::string& key, const std::string& fallback = "") const { return get(key, fallback); }
  /// A whole number of at least 1.
  int64_t count(const std::string& key, int64_t fallback) const;
  /// At least `least` such numbers.
  Indices counts(const std::string& key, const Indices& fallback, size_t least = 1) const;
  /// One value for each of a network's stages. None is negative.
  template <class T = int64_t>
  std::vector<T> per_stage(const std::string& key, size_t stages, const std::vector<T>& fallback) const {
    std::vector<T> values = get(key, fallback);
    if (values.size() < stages || std::ranges::any_of(values, [](const T& value) { return value < T(); }))
      throw unsupported(key, "give one value for each stage");
    return values;
  }
  /// Written as 224, [224, 224] or {"height": 224, "width": 224}.
  Size size(const std::string& key, Size fallback) const;
  ops::Activation activation(const std::string& key, const std::string& fallback) const;

  /// An Error that shows the key and its value.
  Error unsupported(const std::string& key, const std::string& remedy = "restore the checkpoint's own value") const;
  const fs::path& file() const { return file_; }

 private:
  /// Throws for a number that no network needs, and that sizes could overflow with.
  void require_moderate(const std::string& key) const;

  fs::path file_;
  ParsedJson json_;
};

}  // namespace unseen
