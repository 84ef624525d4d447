#include "unseen/models/clip/tokenizer.h"

#include <glib.h>

#include <unordered_map>

#include "unseen/core/format.h"
#include "unseen/models/config.h"

namespace unseen::clip {
namespace {

constexpr const char* word_end = "</w>";
constexpr const char* restore = "restore the checkpoint's own tokenizer files";

using Owned = std::unique_ptr<gchar, decltype(&g_free)>;

std::string utf8(gunichar letter) {
  std::array<char, 6> bytes{};
  return {bytes.data(), static_cast<size_t>(g_unichar_to_utf8(letter, bytes.data()))};
}

/// The visible letter that stands for each byte in the vocabulary.
const std::array<gunichar, 256>& alphabet() {
  static const std::array<gunichar, 256> letters = [] {
    std::array<gunichar, 256> all{};
    for (gunichar byte = 0, spare = 256; byte < all.size(); ++byte)
      all[byte] = (byte > 32 && byte < 127) || (byte > 160 && byte != 173) ? byte : spare++;
    return all;
  }();
  return letters;
}

/// Letter by letter, and the same in every locale.
std::string lower_case(std::string_view text) {
  const Owned valid(g_utf8_make_valid(std::string(text).c_str(), std::ssize(text)), g_free);
  const Owned composed(g_utf8_normalize(valid.get(), -1, G_NORMALIZE_NFC), g_free);
  std::string lower;
  for (const char* at = composed.get(); *at != 0; at = g_utf8_next_char(at)) {
    const gunichar letter = g_utf8_get_char(at);
    const GUnicodeType type = g_unichar_type(letter);
    // GLib lowers only letters, and only to one: not Roman numerals, circled letters or the dotted I.
    const bool folds = type == G_UNICODE_LETTER_NUMBER || type == G_UNICODE_OTHER_SYMBOL || letter == U'\u0130';
    lower += folds ? Owned(g_utf8_casefold(utf8(letter).c_str(), -1), g_free).get() : utf8(g_unichar_tolower(letter));
  }
  return lower;
}

enum class Kind : uint8_t { space, letter, number, other };

Kind kind_at(const char* at) {
  const gunichar letter = g_utf8_get_char(at);
  if (letter == 0 || g_unichar_isspace(letter) != 0 || letter == '\v' || letter == U'\u0085') return Kind::space;
  if (g_unichar_isalpha(letter) != 0) return Kind::letter;
  return g_unichar_isalnum(letter) != 0 ? Kind::number : Kind::other;
}

/// A piece is a contraction, a run of letters, one digit, or a run of anything else but space.
const char* end_of_piece(const char* start) {
  for (const std::string_view contraction : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}) {
    if (std::string_view(start).starts_with(contraction)) return start + contraction.size();
  }
  const Kind kind = kind_at(start);
  const char* end = g_utf8_next_char(start);
  while ((kind == Kind::letter || kind == Kind::other) && kind_at(end) == kind) end = g_utf8_next_char(end);
  return end;
}

/// As tokenizer.json has it: "vocab" and "merges".
Config read_model(Repository& repository) {
  if (const auto whole = repository.find("tokenizer.json")) return Config(*whole).section("model");
  const auto vocabulary = repository.find("vocab.json");
  const auto merges = repository.find("merges.txt");
  if (!vocabulary || !merges)
    throw repository.missing("tokenizer.json, or vocab.json and merges.txt", "save CLIP's tokenizer beside the model");
  Strings lines = split(read_file(*merges, 100'000'000), '\n');
  for (std::string& line : lines) line = std::string(trimmed(line));
  std::erase_if(lines, [](const std::string& line) { return line.empty() || line.starts_with("#version"); });
  return {*vocabulary, {{"vocab", Config(*vocabulary).json()}, {"merges", lines}}};
}

}  // namespace

Tokenizer::Tokenizer(Repository& repository) {
  const Config model = read_model(repository);
  const auto vocabulary = model.get("vocab", std::unordered_map<std::string, int64_t>());
  const auto token_of = [&](const std::string& spelling) {
    const auto found = vocabulary.find(spelling);
    if (found == vocabulary.end())
      throw Error(model.file(), sformat("it has no token '{}', so it is not CLIP's", shortened(spelling, 40)), restore);
    return found->second;
  };
  spellings_.resize(vocabulary.size());
  for (const auto& [spelling, token] : vocabulary) {
    if (token < 0 || token >= size()) throw Error(model.file(), "its tokens are not numbered 0, 1, 2, ...", restore);
    spellings_[token] = spelling;
  }
  start_ = token_of("<|startoftext|>");
  end_ = token_of("<|endoftext|>");
  for (size_t byte = 0; byte < alphabet().size(); ++byte) {
    bytes_[0][byte] = token_of(utf8(alphabet()[byte]));
    bytes_[1][byte] = token_of(utf8(alphabet()[byte]) + word_end);
  }
  if (!model.has("merges")) throw model.unsupported("merges", restore);
  for (const ParsedJson& merge : model.raw("merges")) {
    const bool is_list = merge.is_array() && std::ranges::all_of(merge, &ParsedJson::is_string);
    const Strings pair = is_list             ? merge.get<Strings>()
                         : merge.is_string() ? split(merge.get<std::string>(), ' ')
                                             : Strings();
    if (pair.size() != 2) throw Error(model.file(), "one of its merges is not a pair of tokens", restore);
    merges_.try_emplace({token_of(pair[0]), token_of(pair[1])},
                        Merge{std::ssize(merges_), token_of(pair[0] + pair[1])});
  }
}

void Tokenizer::encode_piece(std::string_view piece, Indices& tokens) const {
  Indices parts;
  for (const char byte : piece)
    parts.push_back(bytes_[parts.size() + 1 == piece.size() ? 1 : 0][static_cast<uint8_t>(byte)]);
  while (true) {
    const Merge* best = nullptr;
    int64_t place = 0;
    for (int64_t i = 0; i + 1 < std::ssize(parts); ++i) {
      const auto found = merges_.find({parts[i], parts[i + 1]});
      if (found == merges_.end() || (best != nullptr && best->rank <= found->second.rank)) continue;
      best = &found->second;
      place = i;
    }
    if (best == nullptr) break;
    parts[place] = best->token;
    parts.erase(parts.begin() + place + 1);
  }
  tokens.insert(tokens.end(), parts.begin(), parts.end());
}

Indices Tokenizer::encode(std::string_view text) const {
  constexpr size_t longest = 2500;  // More than 77 of the longest tokens.
  if (text.size() > longest)
    throw Error("", sformat("'{}' is far longer than CLIP can read", shortened(text, 40)), "shorten it");
  const std::string lower = lower_case(text);
  Indices tokens;
  for (const char* start = lower.c_str(); *start != 0;) {
    const char* end = end_of_piece(start);
    if (kind_at(start) != Kind::space) encode_piece({start, end}, tokens);
    start = end;
  }
  return tokens;
}

std::string Tokenizer::word(int64_t token) const {
  const std::string spelling = token < size() ? replaced(spellings_[token], word_end, "") : "";
  std::string bytes;
  for (const char* at = spelling.c_str(); *at != 0; at = g_utf8_next_char(at))
    bytes += static_cast<char>(std::ranges::find(alphabet(), g_utf8_get_char(at)) - alphabet().begin());
  return printable(bytes);
}

}  // namespace unseen::clip
