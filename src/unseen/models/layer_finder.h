#pragma once

#include <string>
#include <vector>

#include "unseen/models/model.h"

namespace unseen {

/// One use of a part of a network, during a pass over `traced_images` images.
struct Call {
  std::string name;
  std::string kind;  ///< Its class.
  Indices shape;     ///< Of its first floating-point output; empty if it has none.
  std::string checksum;
  int64_t cost_before = 0;     ///< Multiply-adds of the whole pass, when it began
  int64_t cost_after = 0;      ///< and when it ended.
  int64_t depth = 0;           ///< How many other calls it was inside.
  bool is_item = false;        ///< Of a list or a sequence of modules.
  int64_t channel_axis = 0;    ///< 1 or 3, if an operator that made or read its map shows which.
  int64_t special_tokens = 0;  ///< Class tokens and registers among the weights of the nearest part around it with any.
};

constexpr int64_t traced_images = 2;

/// What a pass through a network that we know nothing of has shown.
struct Trace {
  std::vector<Call> calls;  ///< In the order in which they ended, without the whole network's own.
  int64_t before_head = 0;  ///< How many of them ended before the head began, or the output was final.
  /// What the head reads, or else the output. It has a shape only if it is a vector, and always a `cost_after`.
  Call embedding;
  int64_t outputs = 0;   ///< Of the head; 0 without one.
  std::string checksum;  ///< Of the whole output.
  bool mixes_images = false;
};

struct FoundLayer {
  LayerInfo info;
  std::string source;  ///< The name of its call.
  Indices axes;        ///< The permutation that gives its output the layout that `info` names.
};

/// Every output that can be pooled. The ends of the main steps in depth are the usual layers, the blocks in those are
/// inner, and the rest are minor.
std::vector<FoundLayer> find_layers(const Trace& trace, Size input);

}  // namespace unseen
