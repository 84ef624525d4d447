#pragma once

#include <array>
#include <map>
#include <string>

#include "unseen/core/tensor.h"
#include "unseen/models/repository.h"

namespace unseen::clip {

/// CLIP's byte-pair encoding, as `transformers` does it.
class Tokenizer {
 public:
  /// From tokenizer.json, or else vocab.json and merges.txt.
  explicit Tokenizer(Repository& repository);

  /// Without the marks of the start and the end. Their spellings are text like any other.
  Indices encode(std::string_view text) const;
  /// One token, for people to read.
  std::string word(int64_t token) const;

  int64_t start() const { return start_; }
  int64_t end() const { return end_; }
  int64_t size() const { return std::ssize(spellings_); }

 private:
  struct Merge {
    int64_t rank = 0;
    int64_t token = 0;
  };

  void encode_piece(std::string_view piece, Indices& tokens) const;

  std::vector<std::string> spellings_;
  std::array<std::array<int64_t, 256>, 2> bytes_{};  ///< The token of each, inside a word and at its end.
  std::map<std::pair<int64_t, int64_t>, Merge> merges_;
  int64_t start_ = 0;
  int64_t end_ = 0;
};

}  // namespace unseen::clip
