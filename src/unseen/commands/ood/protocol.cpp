#include "unseen/commands/ood/protocol.h"

#include "unseen/core/format.h"

namespace unseen::ood {
namespace {

/// Takes the unseen classes out of both parts, and gives their `names` the data's spelling. Their test images are the
/// outliers, if there are any.
Part take_unseen(Strings& names, Part& train, std::optional<Part>& test) {
  const Catalog both = {.source = train.catalog().source, .classes = classes_of_both(train, test)};
  names = gathered(both.classes, both.find_classes(names, "--unseen"));
  if (test) test->catalog().require_labels();
  train.catalog().require_labels();
  const Part trained = train.take_classes("unseen", names);
  const Part tested = test ? test->take_classes("unseen", names) : Part();
  if (train.size() == 0 || (test && test->size() == 0))
    throw Error("--unseen", "no other class is left", "name fewer classes");
  return tested.size() > 0 ? tested : trained;
}

/// Whether one is the other, or lies in it.
bool is_same_data(const fs::path& one, const fs::path& other) {
  std::error_code unresolved;
  const fs::path first = fs::canonical(one, unresolved);
  const fs::path second = fs::canonical(other, unresolved);
  if (first.empty() || second.empty()) return one == other;
  const auto [in_first, in_second] = std::ranges::mismatch(first, second);
  return in_first == first.end() || in_second == second.end();
}

Part corrupted(const Part& clean, const CorruptionOptions& options, const Recipe& recipe, uint64_t seed) {
  const std::vector<Condition> conditions = options.conditions(recipe.takes_clouds());
  const auto change = [=](Sample& sample) {
    at::Tensor& image = sample.tensors.at("image");
    if ((recipe.takes_clouds() || !is_tiny(size_of(image))) && !std::exchange(sample.is_framed, true))
      image = recipe.frame(image);
    image = options.corrupted(image, conditions[QuickRandom(seed, sample.name).below(std::ssize(conditions))], seed,
                              sample.name);
  };
  std::string key = sformat("{} {}", seed, options.no_jpeg);
  for (const Condition& condition : conditions) key += " " + condition.name();
  return {"corrupted", changed(clean.data, key, change), nullptr, clean.rows};
}

}  // namespace

void OodOptions::describe(Fields& fields) {
  fields.add("train", &train, "In-distribution images to fit to; DATA means the same").shown_as("DATA");
  fields.add("test", &test, "In-distribution images to score; by default the test split, or a fifth of --train")
      .shown_as("DATA");
  fields.add("near", &near, "Outliers that resemble them").shown_as("NAME=DATA");
  fields.add("far", &far, "Outliers of another kind altogether").shown_as("NAME=DATA");
  fields.add("unseen", &unseen, "Classes of the data to hold out as near outliers");
  fields.add("covariate", &covariate, "Shifted images of the known classes, which must not be flagged")
      .shown_as("NAME=DATA");
  corruption.describe(fields);
  fields.at("corruptions").help = "Also count a corrupted copy of each test image as in-distribution: 'all', or names";
  fields
      .add("validation", &validation,
           "Outliers to tune and choose on; by default a fifth of each set, left out of the scores")
      .shown_as("DATA");
  fields.add(
      "detectors", &detectors,
      "Names from `unseen list`, 'default' (one pass, and suits the model), 'all' that do not train, or 'trained'");
  fields.add("settings", &settings, "Values in place of a detector's grid, such as knn.k=10");
  fields.add("outliers", &outliers, "Outliers for oe, mcd and udg to train on, apart from those that are scored")
      .shown_as("DATA");
  fields.add("class_groups", &class_groups, "For mos: a table of each class and its group, or 'auto' to cluster them")
      .shown_as("FILE|auto");
  tutor.describe(fields);
  threshold.describe(fields);
  fields
      .add("head", &head,
           "What classifies; auto is a probe if the model has no head for these classes, and whole keeps all its "
           "outputs")
      .one_of({"auto", "model", "whole", "probe"});
  fields.add("layer", &layer, "What the detectors that need no head read; by default the embedding");
  fields.add("no_depth", &no_depth, "Do not also try the detectors that need no head at every other layer");
  pooling.describe(fields);
  inputs.describe(fields, /*required=*/false);
  fields.at("model").help += "; without it, every set is a file of features";
  fields.at("split").help = "Splits of --train to fit to; by default train";
  fields.at("per_class").help = "Use at most this many images of each class, in every set";
}

Protocol::Protocol(const OodOptions& options, Examiner& examiner, uint64_t seed) {
  Strings& notes = examiner.notes();
  train = examiner.open("train", options.train, Role::training);
  std::optional<Part> test =
      options.test.empty() ? examiner.open_test_split(train) : examiner.open("test", options.test, Role::testing);
  std::vector<Kind<Part>> others;
  const auto add = [&](const std::string& kind, const Strings& typed) {
    for (const std::string& item : typed) {
      const NamedSource named = named_source(item, "--" + kind);
      const bool is_taken = std::ranges::count(others, named.name, &Kind<Part>::name) > 0;
      if (is_taken || contains(Strings{"test", "validation", "calibration", "corrupted"}, named.name))
        throw Error("--" + kind, sformat("the name '{}' is taken", named.name),
                    "give each set one of its own, as NAME=DATA");
      others.push_back({kind, named.name,
                        examiner.open(named.name, named.source, kind == "covariate" ? Role::testing : Role::outliers)});
    }
  };
  add("covariate", options.covariate);
  if (!options.unseen.empty()) {
    Strings names = options.unseen;
    const Part unseen = take_unseen(names, train, test);
    for (Kind<Part>& shifted : others) shifted.set.take_classes("", names);
    others.push_back({"near", unseen.name, unseen});
  }
  add("near", options.near);
  add("far", options.far);

  if (!test) {
    tests_on_train = true;
    test = train.hold_out("test", train.size() / 5, seed);
    notes.emplace_back("There is no test set, so a fifth of the training images serves as one.");
  }
  test->drop_copies(train, notes);
  classes = classes_of_both(train, test);
  for (Kind<Part>& other : others) {
    if (other.set.size() == 0) throw Error(other.name, "it holds only the unseen classes", "give images of the others");
    other.set.drop_copies(train, notes);
    other.set.drop_copies(*test, notes);
    Strings shared = other.set.classes();
    std::erase_if(shared, [&](const std::string& name) { return !contains(classes, name) || parse_integer(name); });
    if (other.is_outlier() && !shared.empty())
      notes.push_back(sformat("{} counts as outliers, but has classes named as in-distribution ones are: {}.",
                              other.name, listed(shared, 5)));
  }

  calibration = options.threshold.calibration_part(train, &*test, classes, examiner, seed);
  choosing = {
      {"clean", "validation", train.hold_out("validation", std::max<int64_t>(held_out_of(train.size()), 1), seed)}};
  if (test->size() == 0 || choosing.front().set.size() == 0 || train.size() < 2)
    throw Error(options.train, "there are too few images, or groups, to fit, choose and test on", "give 50 or more");
  scored = {{"clean", "test", *test}};
  for (Kind<Part>& other : others) {
    if (options.validation.empty()) {
      const Part part = other.set.hold_out(other.name, std::max<int64_t>(other.set.size() / 5, 1), seed);
      choosing.push_back({other.kind, other.name, part});
    }
    scored.push_back(other);
  }
  if (!options.validation.empty())
    choosing.push_back(
        {"near", "validation outliers", examiner.open("validation outliers", options.validation, Role::validation)});
  for (Kind<Part>& part : std::span(choosing).subspan(1)) {
    for (const Part* known : {&train, &calibration, &choosing.front().set}) part.set.drop_copies(*known, notes);
    for (const Kind<Part>& other : scored)
      part.set.drop_copies(other.set, notes, /*may_empty=*/options.validation.empty());
  }
  std::erase_if(choosing, [](const Kind<Part>& part) { return part.set.size() == 0; });
  if (!choosing.back().is_outlier())
    throw Error("", "there are too few outliers to spare some for choosing", "give more, or others as --validation");
  if (!options.outliers.empty()) open_exposure(options.outliers, examiner);
}

void Protocol::open_exposure(const std::string& source, Examiner& examiner) {
  exposure = examiner.open("--outliers", source, Role::exposure);
  std::vector<const Part*> others = {&train, &calibration};
  for (const Kind<Part>& part : choosing) others.push_back(&part.set);
  for (const Kind<Part>& part : scored) others.push_back(&part.set);
  std::set<std::string> taken;
  for (const Part* other : others) {
    exposure.drop_copies(*other, examiner.notes());
    const bool numbers_agree = is_same_data(source, other->catalog().source);
    for (const std::string& name : other->classes()) {
      if (numbers_agree || !parse_integer(name)) taken.insert(folded(name));
    }
  }
  Strings shared = exposure.classes();
  if (!shared.empty() && parse_integer(shared.front()) && !taken.contains(folded(shared.front())))
    examiner.notes().emplace_back(
        "--outliers: its classes are numbers, so nothing shows whether they are scored too. They must not be.");
  std::erase_if(shared, [&](const std::string& name) { return !taken.contains(folded(name)); });
  if (shared.empty()) return;
  exposure.take_classes("", shared);
  if (exposure.size() == 0) {
    throw Error(source, sformat("its classes are all among those that are scored: {}", listed(shared, 5)),
                "give outliers of other classes, or the figures would say nothing about new ones");
  }
  examiner.notes().push_back(sformat("--outliers: left out for being classes that are scored: {}.", listed(shared, 5)));
}

void Protocol::corrupt(const CorruptionOptions& options, const Recipe& recipe, uint64_t seed) {
  for (std::vector<Kind<Part>>* parts : {&choosing, &scored}) {
    const Part copy = corrupted(parts->front().set, options, recipe, seed);
    parts->insert(parts->begin() + 1, {"covariate", copy.name, copy, /*is_copy=*/true});
  }
}

}  // namespace unseen::ood
