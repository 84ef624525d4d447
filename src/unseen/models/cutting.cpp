#include "unseen/models/cutting.h"

namespace unseen {

bool keep_stages(ParsedJson& config, int64_t stages, int64_t blocks, const Strings& lists,
                 const std::string& count_key) {
  if (stages < 1 || !config.contains(lists.front())) return false;
  for (const std::string& key : lists) {
    if (config.contains(key) && std::ssize(config[key]) > stages)
      config[key].get_ref<ParsedJson::array_t&>().resize(stages);
  }
  if (blocks > 0) config[lists.front()].back() = blocks;
  if (!count_key.empty()) config[count_key] = stages;
  return true;
}

bool cut_residual_network(ParsedJson& config, CutPoint point) {
  return keep_stages(config, point.layer, point.block, {"depths", "hidden_sizes"});
}

bool cut_transformer(ParsedJson& config, CutPoint point) {
  config["num_hidden_layers"] = point.layer;
  return point.layer > 0;
}

}  // namespace unseen
