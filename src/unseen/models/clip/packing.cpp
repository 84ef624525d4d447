#include "unseen/models/clip/packing.h"

namespace unseen::clip {
namespace {

struct Row {
  Indices tokens;
  Indices positions;
  Indices owners;
  Indices ends;

  void append(const Sentence& sentence, int64_t first, int64_t end, int64_t owner) {
    for (int64_t position = first; position < end; ++position) {
      tokens.push_back(sentence[position]);
      positions.push_back(position);
      owners.push_back(owner);
    }
  }
};

/// How many tokens all the sentences start with. Each keeps its last.
int64_t shared_length(const std::vector<Sentence>& sentences) {
  const Sentence& first = sentences.front();
  int64_t length = std::ssize(first) - 1;
  for (const Sentence& other : sentences)
    length = std::min({length, std::ssize(other) - 1, std::ranges::mismatch(first, other).in1 - first.begin()});
  return length;
}

std::vector<Row> fill_rows(const std::vector<Sentence>& sentences) {
  const int64_t shared = shared_length(sentences);
  int64_t own = 0;
  for (const Sentence& sentence : sentences) own += std::ssize(sentence) - shared;
  // Longer rows repeat the start less often, but attention's cost grows with their length.
  const int64_t room = std::max<int64_t>(96, 8 * shared);
  const int64_t count = (own + room - 1) / room;
  std::vector<Row> rows;
  for (int64_t placed = 0; const Sentence& sentence : sentences) {
    if (placed * count >= own * std::ssize(rows)) rows.emplace_back().append(sentence, 0, shared, Packing::shared);
    Row& row = rows.back();
    row.append(sentence, shared, std::ssize(sentence), std::ssize(row.ends));
    row.ends.push_back(std::ssize(row.tokens) - 1);
    placed += std::ssize(sentence) - shared;
  }
  return rows;
}

at::Tensor stacked(std::span<const Row> rows, Indices Row::* member, int64_t filler) {
  int64_t length = 0;
  for (const Row& row : rows) length = std::max(length, std::ssize(row.*member));
  at::Tensor table = at::empty({std::ssize(rows), length}, at::kLong).fill_(filler);
  for (int64_t i = 0; const Row& row : rows) std::ranges::copy(row.*member, table.data_ptr<int64_t>() + length * i++);
  return table;
}

}  // namespace

std::vector<Packing> pack(const std::vector<Sentence>& sentences, int64_t most_tokens) {
  const std::vector<Row> all = fill_rows(sentences);
  const size_t step = std::max<size_t>(most_tokens / all.front().tokens.size(), 1);
  std::vector<Packing> packings;
  for (size_t first = 0; first < all.size(); first += step) {
    const std::span<const Row> rows = std::span(all).subspan(first, std::min(step, all.size() - first));
    const at::Tensor ends = stacked(rows, &Row::ends, 0);
    packings.push_back({stacked(rows, &Row::tokens, 0), stacked(rows, &Row::positions, 0),
                        stacked(rows, &Row::owners, Packing::padding), ends, ends.flatten().nonzero().squeeze(1)});
  }
  return packings;
}

}  // namespace unseen::clip
