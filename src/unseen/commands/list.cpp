#include "unseen/commands/command.h"
#include "unseen/data/corruptions/corruption.h"
#include "unseen/detectors/detector.h"
#include "unseen/metrics/measures.h"
#include "unseen/metrics/separability.h"
#include "unseen/models/architecture.h"
#include "unseen/train/objectives/adaptation.h"

namespace unseen {
namespace {

class ListCommand final : public Command {
 public:
  void describe(Fields& /*fields*/) override {}

  Result run(Context& /*context*/) const override {
    Result result = {.verdict = "MODEL is the Hugging Face id or the folder of any checkpoint of these architectures."};
    Table indices = {.reach = Reach::everywhere, .columns = {{"", "index"}, {"", "what it measures"}}};
    for (const IndexInfo& index : separability_indices()) {
      indices.rows.push_back({{index.name}, {index.meaning}});
      result.values["indices"].push_back({{"name", index.name}, {"meaning", index.meaning}});
    }
    Table measures = {.reach = Reach::everywhere, .columns = {{"", "measure"}, {"", "what it measures"}}};
    for (const MeasureInfo& measure : all_measures()) {
      measures.rows.push_back({{measure.name}, {measure.meaning}});
      result.values["measures"].push_back({{"name", measure.name}, {"meaning", measure.meaning}});
    }
    Table models = {.reach = Reach::everywhere,
                    .columns = {{"", "architecture"}, {"", "layout"}, {"", "example"}, {"", "types in config.json"}}};
    for (const Architecture& known : architectures()) {
      models.rows.push_back({{known.title}, {known.library}, {known.example}, {listed(known.types, 3)}});
      result.values["models"].push_back(
          {{"name", known.title}, {"library", known.library}, {"types", known.types}, {"example", known.example}});
    }
    std::map<std::string, Strings> groups;
    for (const Corruption& corruption : corruptions()) {
      groups[corruption.group + (corruption.is_for_clouds ? " (point clouds)" : "")].push_back(corruption.name);
      result.values["corruptions"].push_back(
          {{"name", corruption.name}, {"group", corruption.group}, {"for_clouds", corruption.is_for_clouds}});
    }
    Table grouped = {.reach = Reach::everywhere, .columns = {{"", "group"}, {"", "corruptions"}}};
    for (const auto& [group, names] : groups) grouped.rows.push_back({{group}, {joined(names, ", ")}});
    Table detectors = {.reach = Reach::everywhere,
                       .columns = {{"", "detector"}, {"", "what it scores"}, {"", "trains"}, {"", "parameters"}}};
    for (const ood::Detector& detector : ood::detectors()) {
      const Strings parameters = ood::parameter_names(detector);
      detectors.rows.push_back({{detector.name},
                                {detector.summary},
                                {detector.training != nullptr ? "yes" : ""},
                                {joined(parameters, ", ")}});
      result.values["detectors"].push_back({{"name", detector.name},
                                            {"meaning", detector.summary},
                                            {"paper", detector.paper},
                                            {"trains", detector.training != nullptr},
                                            {"parameters", parameters}});
    }
    Table adapting = {.reach = Reach::everywhere, .columns = {{"", "adaptation"}, {"", "what it trains for"}}};
    for (const adapt::Method& method : adapt::methods()) {
      adapting.rows.push_back({{method.name}, {method.summary}});
      result.values["adaptations"].push_back({{"name", method.name}, {"meaning", method.summary}});
    }
    result.sections = {{.blocks = {indices, measures, grouped, detectors, adapting, models}}};
    return result;
  }
};

}  // namespace

CommandInfo list_command() {
  return {.name = "list",
          .summary = "The supported architectures, indices, measures, corruptions, detectors and adaptations",
          .needs = Needs::nothing,
          .make = make_command<ListCommand>};
}

}  // namespace unseen
