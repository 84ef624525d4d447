#include "unseen/features/cache.h"

#include "unseen/commands/command.h"
#include "unseen/core/format.h"

namespace unseen {
namespace {

struct Holding {
  std::set<size_t> images;
  int64_t bytes = 0;
  double idle_seconds = 0;
};

std::string ago(double seconds) {
  const auto hours = static_cast<int64_t>(seconds / 3600);
  return (hours < 1 ? duration(seconds) : hours < 48 ? counted(hours, "hour") : counted(hours / 24, "day")) + " ago";
}

class CacheCommand final : public Command {
 public:
  void describe(Fields& fields) override {
    fields.add("clear", &clear_, "Remove the cached features");
    fields.add("model", &model_, "Only those of this model, as the list names it");
  }

  Result run(Context& /*context*/) const override {
    const CacheFolder folder;
    std::map<std::string, Holding> holdings;
    Strings others;
    for (const CacheFolder::Entry& entry : folder.entries()) {
      const SegmentInfo info = describe_segment(entry.path).value_or(SegmentInfo{"(damaged)"});
      if (!model_.empty() && info.model != model_) {
        if (!contains(others, info.model)) others.push_back(info.model);
        continue;
      }
      Holding& holding = holdings[info.model];
      for (const std::string& image : info.images) holding.images.insert(std::hash<std::string>()(image));
      holding.bytes += entry.bytes;
      holding.idle_seconds = std::chrono::duration<double>(fs::file_time_type::clock::now() - entry.used).count();
      if (clear_) fs::remove(entry.path);
    }
    if (holdings.empty() && !others.empty()) {
      throw Error("--model", sformat("the cache holds nothing under the name '{}'", model_),
                  suggestion(model_, others) + "it holds " + listed(others));
    }
    if (clear_) folder.remove_abandoned_drafts();
    return report(folder, holdings);
  }

 private:
  Result report(const CacheFolder& folder, const std::map<std::string, Holding>& holdings) const {
    Table table = {.reach = Reach::everywhere,
                   .columns = {{"", "model"}, {"", "images", Style::count}, {"", "size"}, {"", "last used"}}};
    Json models = Json::array();
    int64_t total = 0;
    for (const auto& [model, holding] : holdings) {
      table.rows.push_back({{model}, {holding.images.size()}, {byte_size(holding.bytes)}, {ago(holding.idle_seconds)}});
      models.push_back({{"name", model}, {"images", holding.images.size()}, {"bytes", holding.bytes}});
      total += holding.bytes;
    }
    Result result;
    result.values = {{"folder", folder.path().string()},
                     {"limit", folder.limit()},
                     {"bytes", total},
                     {"cleared", clear_},
                     {"models", models}};
    result.verdict = clear_ ? sformat("Removed {} from {}.", byte_size(total), folder.path().string())
                            : sformat("{} holds {}{}. Its limit is {}.", folder.path().string(), byte_size(total),
                                      model_.empty() ? "" : " for this model", byte_size(folder.limit()));
    if (!holdings.empty()) result.sections = {{.blocks = {table}}};
    return result;
  }

  bool clear_ = false;
  std::string model_;
};

}  // namespace

CommandInfo cache_command() {
  return {.name = "cache",
          .summary = "Show or clear the features that are kept between runs",
          .example = "unseen cache --clear",
          .needs = Needs::nothing,
          .make = make_command<CacheCommand>};
}

}  // namespace unseen
