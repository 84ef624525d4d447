#include "unseen/commands/divided_data.h"

#include <set>

#include "unseen/core/digest.h"
#include "unseen/core/format.h"
#include "unseen/data/augmentation.h"
#include "unseen/data/derived.h"
#include "unseen/metrics/separability.h"

namespace unseen {
namespace {

/// Rows of one catalog, and the ways in which they are divided.
struct Divider {
  const Catalog& catalog;
  uint64_t seed;
  Strings& notes;

  /// Takes one of `folds` equal parts out of `rows`, with each class in proportion and each group whole.
  Indices take_fold(Indices& rows, int64_t folds) const {
    if (rows.empty()) return {};
    const Indices fold = assign_folds(labels_of(catalog.subset(rows)), folds, Random(seed, "hold out"));
    Indices taken;
    Indices left;
    for (size_t i = 0; i < rows.size(); ++i) (fold[i] == folds - 1 ? taken : left).push_back(rows[i]);
    rows = left;
    return taken;
  }

  Indices capped(const Indices& rows, int64_t per_class) const {
    return gathered(rows, Selection{.per_class = per_class}.rows(catalog.subset(rows), seed));
  }

  /// Keeps the `rows` whose entry in `values` some row of `others` has, or those where none has.
  void keep_if_shared(bool shared, const Indices& values, const Indices& others, Indices& rows,
                      const std::string& reason) const {
    if (values.empty()) return;
    const Indices theirs = gathered(values, others);
    const std::set<int64_t> known(theirs.begin(), theirs.end());
    const auto dropped = std::erase_if(rows, [&](int64_t row) { return known.contains(values[row]) != shared; });
    if (dropped > 0) notes.push_back(sformat("{} left out of the scores: {}.", counted(dropped, "image"), reason));
  }
};

struct Splits {
  Strings train;
  std::string test;  ///< Empty if a part of the training images must serve.
  std::string validation;
};

Splits choose_splits(const Catalog& catalog, const Strings& typed_train, const std::string& typed_test, bool trains) {
  const std::set<std::string> distinct(catalog.splits.begin(), catalog.splits.end());
  Strings present(distinct.begin(), distinct.end());
  std::erase(present, "");
  Splits splits;
  if (!typed_test.empty()) splits.test = find_split(present, typed_test, catalog.source, "--test-split");
  const bool takes_all = typed_train.size() == 1 && folded(typed_train.front()) == "all";
  if (takes_all || (typed_train.empty() && distinct.size() == 1)) {
    splits.train.assign(distinct.begin(), distinct.end());
    if (!splits.test.empty()) std::erase(splits.train, splits.test);
    return splits;
  }
  const Strings usual = trains || contains(present, "train") ? Strings{"train"} : Strings();
  for (const std::string& name : typed_train.empty() ? usual : typed_train)
    splits.train.push_back(find_split(present, name, catalog.source, "--split"));
  if (contains(splits.train, splits.test))
    throw Error("--test-split", sformat("'{}' is also trained on", splits.test), "name another, or change --split");
  for (const char* name : {"test", "val"}) {
    if (!contains(present, name) || contains(splits.train, name) || splits.test == name) continue;
    if (splits.test.empty()) {
      splits.test = name;
    } else if (name == std::string_view("val")) {
      splits.validation = name;
    }
  }
  return splits;
}

}  // namespace

void HoldOut::describe(Fields& fields) {
  fields.add("unseen", &unseen, "Classes to keep out of training, and to score beside the others");
  fields.add("test_split", &test_split,
             "The split to test on; by default test, else val, else a fifth of the training images");
  fields.add("test_per_class", &test_per_class, "Score at most this many images of each class; 0 for all");
  fields.add("keep_best", &keep_best, "Also save the step that generalized best, chosen on images kept for that");
  fields.add("as_trained", &as_trained, "With --steps 0, score only the images that a run which trains would");
}

DividedData::DividedData(const Inputs& inputs, const HoldOut& hold_out, bool trains, bool unseen_from_train,
                         const Context& context) {
  trains = trains || hold_out.as_trained;
  const uint64_t seed = context.runtime.seed;
  Inputs everything = inputs;
  everything.data_options.split = {"all"};
  everything.data_options.selection.per_class = 0;
  all = context.dataset(everything);
  const Catalog& catalog = all->catalog();
  require_nothing_skipped(catalog, context.pass);
  const Indices held_out = catalog.find_classes(hold_out.unseen, "--unseen");
  const Splits splits = choose_splits(catalog, inputs.data_options.split, hold_out.test_split, trains);
  if (held_out.size() == 1)
    throw Error("--unseen", "one class has nothing to be separated from", "name two or more classes");
  const auto rows_in = [&](const Strings& names, bool of_unseen) {
    return indices_where(catalog.size(), [&](int64_t row) {
      return contains(held_out, catalog.labels[row]) == of_unseen &&
             (names.empty() || contains(names, catalog.splits[row]));
    });
  };
  notes = catalog.notes;
  const Divider divider = {catalog, seed, notes};

  Indices train_rows = splits.train.empty() ? Indices() : rows_in(splits.train, false);
  Indices seen_rows = splits.test.empty() ? divider.take_fold(train_rows, !trains                  ? 1
                                                                          : hold_out.tests_on_half ? 2
                                                                                                   : 5)
                                          : rows_in({splits.test}, false);
  if (splits.test.empty() && trains)
    notes.push_back(sformat("There is no test split, so {} of the training images was kept for testing.",
                            hold_out.tests_on_half ? "half" : "a fifth"));
  if (!trains) train_rows.clear();
  Indices unseen_rows = rows_in(unseen_from_train ? splits.train : Strings(), true);
  const auto keep_apart = [&](Indices& rows) {
    divider.keep_if_shared(true, catalog.labels, train_rows, rows, "their classes have no training images");
    divider.keep_if_shared(false, catalog.groups, train_rows, rows, "their groups are also trained on");
  };
  if (trains) keep_apart(seen_rows);
  divider.keep_if_shared(false, catalog.groups, train_rows, unseen_rows,
                         "their classes are unseen, but their groups are trained on");
  Indices choosing_rows;
  if (hold_out.keep_best && trains) {
    if (held_out.empty() && !splits.validation.empty()) {
      choosing_rows = rows_in({splits.validation}, false);
      keep_apart(choosing_rows);
      divider.keep_if_shared(false, catalog.groups, choosing_rows, seen_rows,
                             "their groups help to choose the best step");
    } else {
      choosing_rows = divider.take_fold(held_out.empty() ? seen_rows : unseen_rows, 2);
    }
  }

  const auto part = [&](const Indices& rows) { return rows.empty() ? nullptr : subset(all, rows); };
  // With no training, --per-class has only the scored images to limit.
  const int64_t asked = trains ? 0 : inputs.data_options.selection.per_class;
  const auto scored = [&](const Indices& rows) {
    return part(divider.capped(rows, asked > 0 ? asked : hold_out.test_per_class));
  };
  train = part(divider.capped(train_rows, inputs.data_options.selection.per_class));
  seen = scored(seen_rows);
  unseen = scored(unseen_rows);
  choosing = scored(choosing_rows);
  if (trains && (!train || train->catalog().classes.size() < 2)) {
    throw Error(catalog.source, "fewer than two classes are left to train on",
                held_out.empty() ? "give two or more classes" : "name fewer classes in --unseen");
  }
  const auto require_scorable = [&](const Dataset* scored_part, const std::string& where, const std::string& what) {
    if (scored_part != nullptr && can_score(labels_of(scored_part->catalog()))) return;
    const char* unit = catalog.groups.empty() ? "images" : "groups";
    throw Error(where, sformat("fewer than two classes have two or more {} {}. {}", unit, what, joined(notes, " ")),
                sformat("give two or more classes, with ten or more {} each", unit));
  };
  if (!held_out.empty()) require_scorable(unseen.get(), "--unseen", "to score");
  if (trains || held_out.empty()) require_scorable(seen.get(), catalog.source, "to test on");
  if (train && seen->catalog().classes != train->catalog().classes) {
    Strings untested = train->catalog().classes;
    std::erase_if(untested, [&](const std::string& name) { return contains(seen->catalog().classes, name); });
    notes.push_back(sformat("Trained on, but in no score for lack of test images: {}.", listed(untested, 20)));
  }
  if (seen && !can_score(labels_of(seen->catalog()))) seen.reset();
  if (hold_out.keep_best && trains) require_scorable(choosing.get(), "--keep-best", "to choose on");
}

DividedData train_and_test(Inputs inputs, bool caps_training, const Context& context) {
  DataOptions& options = inputs.data_options;
  HoldOut hold_out = {.test_per_class = options.selection.per_class, .tests_on_half = true};
  if (options.split.size() == 1 && folded(options.split[0]) != "all" && split_kind(options.split[0]) != "train")
    hold_out.test_split = std::exchange(options.split, {}).front();
  if (!caps_training) options.selection.per_class = 0;
  return {inputs, hold_out, /*trains=*/true, /*unseen_from_train=*/false, context};
}

void require_trainable(const TrainOptions& options, const ModelInfo& model, const Catalog& data, bool may_mix) {
  model.require_fit(data);
  require_augmentations(options.augment, model.recipe, may_mix);
  if (data.holds_clouds && options.steps > 0) {
    if (!model.recipe.crops) throw Error("--resize none", "the clouds of a batch must be of one size", "give --size");
    if (options.batch_size == 1 || (options.micro_batch > 0 && (options.batch_size - 1) % options.micro_batch == 0))
      throw Error("", "a batch, or a part of one, would be a single cloud, which a batch norm cannot learn from",
                  "change --batch-size or --micro-batch");
  }
  if (data.inputs && (contains(options.augment, "rotate") || contains(options.augment, "jitter")))
    throw Error("--augment", "tensors that are normalised already cannot be rotated or recoloured",
                "give the images themselves");
  if (!options.freeze.empty()) model.layer(options.freeze, "--freeze");
}

void require_every_class(const Dataset& train, const Recipe& recipe, const Context& context) {
  const Catalog& catalog = train.catalog();
  const std::vector<Indices> members = catalog.rows_by_class();
  context.runtime.for_each(std::ssize(members), [&](int64_t label) {
    Batch batch;
    for (const int64_t row : members[label]) {
      batch = load_batch(train, std::array{row}, recipe, context.pass.strict);
      if (!batch.rows.empty()) return;
    }
    const Skipped& last = batch.skipped.front();
    throw Error(
        catalog.source,
        sformat("no training image of '{}' can be used; {}: {}", catalog.classes[label], last.name, last.reason),
        last.remedy + ", or leave the class out with --classes");
  });
}

Rate head_accuracy(const Features& features, const Strings& outputs) {
  Indices output_of_class;
  for (const std::string& name : features.catalog.classes)
    output_of_class.push_back(std::ranges::find(outputs, name) - outputs.begin());
  const Indices truth = gathered(output_of_class, features.catalog.labels);
  return accuracy(right_within(predict(features.logits, truth, first_indices(std::ssize(outputs))), 1),
                  labels_of(features.catalog));
}

std::string digest_of(const std::vector<const Dataset*>& parts) {
  constexpr int64_t sampled = 16;
  std::string text;
  for (const Dataset* part : parts) {
    text += '\n';
    if (part == nullptr) continue;
    const Catalog& catalog = part->catalog();
    text += sha256(dump_json({catalog.names, catalog.labels, catalog.classes, catalog.groups}));
    for (int64_t i = 0; i < sampled; ++i) {
      try {
        text += sha256(bytes_of(part->load(i * catalog.size() / sampled).tensors.at("image").contiguous()));
      } catch (const Error& error) {
        text += error.cause();
      }
    }
  }
  return sha256(text);
}

}  // namespace unseen
