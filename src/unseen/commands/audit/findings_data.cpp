#include "unseen/commands/audit/findings.h"
#include "unseen/core/format.h"

namespace unseen::audit {
namespace {

using Level = Finding::Level;

/// The pairs within the test images, or between them and the training images.
struct Pairs {
  Pairs(const Json& all, const std::string& other_set) {
    for (const Json& pair : all) {
      if (pair["other_set"].get<std::string>() != other_set || !images.insert(pair["path"].get<std::string>()).second)
        continue;
      if (pair["close_by"] == "identical") ++identical;
      if (folded(pair["label"].get<std::string>()) != folded(pair["other_label"].get<std::string>())) ++relabelled;
      if (example.empty())
        example = sformat("{} and {}", pair["path"].get<std::string>(), pair["other_path"].get<std::string>());
    }
  }

  int64_t size() const { return std::ssize(images); }
  std::string evidence() const {
    return sformat("{} with the very same pixels and {} resized, saved again or lightly edited{}. One pair is {}.",
                   with_commas(identical), with_commas(size() - identical),
                   relabelled > 0 ? sformat("; {} with another label", with_commas(relabelled)) : "", example);
  }

  std::set<std::string> images;
  int64_t identical = 0;
  int64_t relabelled = 0;
  std::string example;
};

std::string share_of(int64_t some, int64_t all, const char* noun) {
  return sformat("{} {}", some < all ? with_commas(some) + " of the" : "all", counted(all, noun));
}

}  // namespace

std::vector<Finding> findings_on_data(const Analyses& analyses) {
  const Pools& pools = analyses.pools;
  const AuditOptions& options = analyses.options;
  const int64_t found = pools.data->catalog().size();
  const bool has_train = pools.training_images > 0;
  const std::string fate = pools.usable.size() < found
                               ? " They are left out of the scores below."
                               : " Hardly any others are left, so the scores below include them.";
  DataOptions reading = options.inputs.data_options;
  reading.split = {};
  Strings words = {"duplicates", options.inputs.data};
  if (!options.train.empty()) words.push_back(options.train);
  std::ranges::copy(flags_of(changed_options(reading)), std::back_inserter(words));
  if (pools.usable.size() < found) words.emplace_back("--only-copies");
  words.insert(words.end(), {"--out", "copies/"});

  std::vector<Finding> findings;
  if (!pools.sharing_groups.empty()) {
    std::set<std::string> groups;
    for (const auto& [image, group] : pools.sharing_groups) groups.insert(group);
    findings.push_back({"leakage", Level::problem,
                        sformat("The training set has images of the same group, such as a patient, as {}.",
                                share_of(std::ssize(pools.sharing_groups), found, "test image")),
                        sformat("Both sets have {}.{}", listed({groups.begin(), groups.end()}), fate),
                        "This follows from the column of groups. Put all of a group's images on one side.",
                        command_line(words)});
  }
  if (!analyses.copies) return findings;

  const Json& values = analyses.copies->values;
  const bool of_clouds = pools.data->catalog().holds_clouds;
  const std::string extent = sformat(
      "The search took in {}{}. {}", share_of(values["samples"], found, has_train ? "test image" : "image"),
      has_train ? " and " + share_of(values["other"]["samples"], pools.training_images, "training image") : "",
      of_clouds ? "It finds only exact copies."
                : "It can miss a copy that is cropped, mirrored or almost blank, or one of a long run of frames.");
  const Pairs leaked(values["pairs"], "other");
  const Pairs repeated(values["pairs"], "same");
  if (leaked.size() > 0) {
    findings.push_back(
        {"leakage", Level::problem,
         sformat("The training set holds a copy of {}, which would flatter a model that was trained on it.",
                 share_of(leaked.size(), found, "test image")),
         leaked.evidence() + fate, extent, command_line(words)});
  }
  if (repeated.size() > 0) {
    findings.push_back({"duplicates", Level::check,
                        sformat("{} of the {} {} another.", with_commas(repeated.size()), counted(found, "test image"),
                                repeated.size() == 1 ? "repeats" : "repeat"),
                        repeated.evidence() + fate, extent, command_line(words)});
  }
  if (leaked.size() + repeated.size() == 0) {
    findings.push_back({"data", Level::fact,
                        has_train ? "No test image was found to repeat another, or a training image."
                                  : "No image was found to repeat another.",
                        of_clouds ? "They were compared by their points."
                                  : "Images were compared by their pixels and by small thumbnails.",
                        extent, command_line(words)});
  }
  if (!has_train)
    findings.back().uncertainty += " There is no training split to check for leakage; --train DATA names one.";
  return findings;
}

}  // namespace unseen::audit
