#include "unseen/commands/ood/lineup.h"

#include "unseen/core/format.h"

namespace unseen::ood {
namespace {

struct Lack {
  std::string cause;
  std::string remedy;
};

std::optional<Lack> lack_of(const Detector& detector, const Means& means) {
  const Needs& needs = detector.needs;
  const bool reads_maps = needs.style || needs.gram || needs.layers;
  if ((needs.images || reads_maps || detector.training != nullptr) && !means.images)
    return Lack{"it needs the images, not saved features", "give MODEL and images"};
  if (means.clouds && (needs.images || detector.training != nullptr))
    return Lack{"it is not built for point clouds", "leave it out"};
  if (needs.exposure && !means.exposure) return Lack{"it needs outliers to train on", "give --outliers DATA"};
  if (needs.groups && !means.groups)
    return Lack{"it needs groups of classes", "give --class-groups a table of each class and its group, or 'auto'"};
  if (needs.pictures && !means.pictures)
    return Lack{"it needs the images themselves, not prepared tensors", "give the images, with no transform"};
  if (needs.square && !means.square) return Lack{"it needs a square input, to rotate", "give --size"};
  if (reads_maps && !means.maps) return Lack{"the model has no layer of maps or tokens", "leave it out"};
  if (needs.text && !means.text)
    return Lack{"it needs CLIP, with the names of the classes as its head",
                "give CLIP, or prompts other than CoCoOp's, and images of named classes"};
  if (needs.labels && !means.labels) return Lack{"it needs training images of two or more classes", "give those"};
  if ((needs.logits || needs.weights) && !means.logits)
    return Lack{"there is no head, and no classes to fit a probe to", "give training images of two or more classes"};
  if (needs.weights && !means.weights) {
    return Lack{"it needs the weights of a linear head that gives the logits",
                means.images ? "use --head probe" : "give MODEL too, or use --head probe"};
  }
  return std::nullopt;
}

}  // namespace

Lineup::Lineup(const Strings& typed) {
  Strings words;
  Strings names;
  for (const Detector& detector : detectors()) names.push_back(detector.name);
  for (const std::string& name : typed) {
    const Detector* detector = find_detector(name);
    if (contains(Strings{"all", "default", "trained"}, folded(name))) {
      words.push_back(folded(name));
    } else if (detector == nullptr) {
      throw Error("--detectors", sformat("there is no detector '{}'", name),
                  suggestion(name, names) + "choose from " + joined(names, ", "));
    } else if (detector->needs.defects) {
      throw Error("--detectors", sformat("{} looks for defects, not for new classes", detector->name),
                  "use `unseen anomaly`");
    } else {
      named_.push_back(detector->name);
    }
  }
  const bool takes_usual = typed.empty() || contains(words, "default");
  for (const Detector& detector : detectors()) {
    if (detector.needs.defects) continue;
    if (detector.training != nullptr) {
      if (contains(named_, detector.name) || contains(words, "trained")) chosen.push_back(&detector);
    } else if (contains(named_, detector.name) || contains(words, "all") ||
               (takes_usual && detector.takes_one_pass() && !detector.is_variant)) {
      chosen.push_back(&detector);
    } else if (takes_usual) {
      left_out.emplace_back(detector.name, detector.is_variant ? "it is a variant, so it runs only if it is named"
                                                               : "it is slow, so it runs only if it is named");
    }
  }
}

bool Lineup::any_needs(bool Needs::* need) const {
  return std::ranges::any_of(chosen, [&](const Detector* detector) { return detector->needs.*need; });
}

bool Lineup::trains() const {
  return std::ranges::any_of(chosen, [](const Detector* detector) { return detector->training != nullptr; });
}

void Lineup::narrow(const Means& means, Strings& notes) {
  constexpr const char* signed_features = "it presumes features that are never negative, and these can be";
  std::erase_if(chosen, [&](const Detector* detector) {
    const bool is_named = contains(named_, detector->name);
    if (const std::optional<Lack> lack = lack_of(*detector, means)) {
      if (is_named) throw Error("--detectors " + detector->name, lack->cause, lack->remedy);
      left_out.emplace_back(detector->name, lack->cause);
      return true;
    }
    if (!detector->needs.positive || means.positive) return false;
    if (is_named) notes.push_back(sformat("{} may do no better than chance: {}.", detector->name, signed_features));
    if (!is_named) left_out.emplace_back(detector->name, signed_features);
    return !is_named;
  });
  if (chosen.empty())
    throw Error("--detectors",
                sformat("none of them can run; of {}, {}", left_out.front().first, left_out.front().second),
                "name others");
}

}  // namespace unseen::ood
