#include "unseen/models/config.h"

#include <map>

#include "unseen/core/format.h"

namespace unseen {
namespace {

bool is_count(int64_t value) { return value >= 1; }

}  // namespace

Config::Config(const fs::path& file)
    : file_(file), json_(parse_json_object(read_file(file, 100'000'000), file, "restore the checkpoint's own file")) {}

bool Config::has(const std::string& key) const { return json_.contains(key) && !raw(key).is_null(); }

void Config::require_moderate(const std::string& key) const {
  const auto is_huge = [](const ParsedJson& value) {
    return value.is_number() && std::abs(value.get<double>()) > 1 << 20;
  };
  if (has(key) && std::ranges::any_of(raw(key), is_huge)) throw unsupported(key);  // A number is its own one item.
}

Config Config::section(const std::string& key) const {
  if (has(key) && !raw(key).is_object()) throw unsupported(key);
  return {file_, has(key) ? raw(key) : ParsedJson::object()};
}

int64_t Config::count(const std::string& key, int64_t fallback) const {
  const int64_t value = get(key, fallback);
  if (has(key) && !is_count(value)) throw unsupported(key);
  return value;
}

Indices Config::counts(const std::string& key, const Indices& fallback, size_t least) const {
  Indices values = get(key, fallback);
  if (values.size() < least || !std::ranges::all_of(values, is_count)) throw unsupported(key);
  return values;
}

Size Config::size(const std::string& key, Size fallback) const {
  if (!has(key)) return fallback;
  const Indices sides = raw(key).is_object()  ? Indices{section(key).count("height", 0), section(key).count("width", 0)}
                        : raw(key).is_array() ? counts(key, {})
                                              : Indices(2, count(key, 0));
  if (sides.size() != 2 || std::ranges::min(sides) < 1) throw unsupported(key);
  return {sides[0], sides[1]};
}

ops::Activation Config::activation(const std::string& key, const std::string& fallback) const {
  using enum ops::Activation;
  static const std::map<std::string, ops::Activation> known = {{"relu", relu},
                                                               {"gelu", gelu},
                                                               {"gelu_new", gelu_tanh},
                                                               {"gelu_fast", gelu_tanh},
                                                               {"gelu_pytorch_tanh", gelu_tanh},
                                                               {"silu", silu},
                                                               {"swish", silu},
                                                               {"quick_gelu", quick_gelu}};
  const auto found = known.find(text(key, fallback));
  if (found == known.end()) throw unsupported(key, "use a model with relu, gelu, gelu_new, quick_gelu or silu");
  return found->second;
}

Error Config::unsupported(const std::string& key, const std::string& remedy) const {
  const std::string value = has(key) ? shortened(raw(key).dump(), 80) : "not set";
  return {file_, sformat("'{}' is {}, which is not supported here", key, value), remedy};
}

}  // namespace unseen
