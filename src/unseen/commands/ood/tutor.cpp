#include "unseen/commands/ood/tutor.h"

#include "unseen/commands/divided_data.h"
#include "unseen/core/format.h"
#include "unseen/data/augmentation.h"
#include "unseen/detectors/trained/lesson.h"
#include "unseen/train/trainer.h"

namespace unseen::ood {
namespace {

Inputs with_recipe(Inputs inputs, const Recipe& recipe) {
  inputs.model_options.recipe = recipe;
  return inputs;
}

/// AdamW's steps are of one size whatever the weights' is, and those that suit large weights wreck a model with small
/// ones, such as CLIP. So the rate is at most a two-thousandth of the median layer's weights, to one digit.
double rate_for(const NativeModel& model) {
  std::vector<double> sizes;
  for (const auto& [name, tensor] : model.tensors()) {
    if (tensor.dim() > 1 && name.ends_with("weight"))
      sizes.push_back(tensor.norm().item<double>() / std::sqrt(tensor.numel()));
  }
  std::ranges::sort(sizes);
  const double rate = std::clamp(sizes[sizes.size() / 2] / 2000, 1e-7, TrainOptions().highest_rate());
  return parse_number(sformat("{:.0e}", rate)).value_or(rate);
}

bool uses_others(const Detector& detector) { return detector.training->second == Training::Second::others; }

Json record_of(const Journal& journal, TutorOptions options, bool trains_model) {
  const int64_t tenth = std::max<int64_t>(journal.step() / 10, 1);
  const auto mean_loss = [&](const auto& first) {
    return std::reduce(first, first + tenth) / static_cast<double>(tenth);
  };
  return {{"steps", journal.step()},
          {"seconds", std::reduce(journal.seconds.begin(), journal.seconds.end())},
          {"seconds_per_step", journal.seconds_per_step()},
          {"first_loss", mean_loss(journal.losses.begin())},
          {"last_loss", mean_loss(journal.losses.rbegin())},
          {"frozen", trains_model && !options.training.freeze.empty() ? Json(options.training.freeze) : Json()},
          {"options", fields_of(options).values()}};
}

}  // namespace

void TutorOptions::describe(Fields& fields) {
  training.describe(fields);
  fields.add("train_norms", &train_norms, "Also train the model's norms and biases, and renew its batch statistics");
  fields.add("head_rate", &training.own_rate,
             "The layers that a detector adds learn this many times as fast; usually 10");
  fields.at("steps").between(1, fields.at("steps").most).help = "Updates of the weights, for each detector that trains";
  fields.at("batch_size").between(0, fields.at("batch_size").most).help =
      "Images in each update, usually 32; if nothing trains, those that each thread runs at once";
  fields.at("augment").one_of(picture_augmentations).help =
      "Random changes to training images; by default, to suit each detector";
  fields.at("momentum").help += "; usually 0.9";
  fields.at("lr").help = "The highest learning rate; by default 0.01, or for adamw up to 1e-4, to suit the model";
  fields.at("every").help = "Steps between saves";
}

void TutorOptions::settle(bool trains, PassOptions& pass) const {
  if (trains) return training.validate(pass.precision);
  Json idle = changed_options(*this);
  idle.erase("batch_size");
  if (!idle.empty()) {
    throw Error(Field{idle.begin().key()}.flag(), "it is for detectors that train, and none of these does",
                "name one, which `unseen list` shows; or leave it out, also of any --config");
  }
  if (training.batch_size > 0) pass.batch_size = std::min<int64_t>(training.batch_size, 1024);
}

TutorOptions TutorOptions::for_detector(const Detector& detector, double model_rate) const {
  TutorOptions own = {.training = {.own_rate = 10}};
  own.training.batch_size = detector.needs.defects ? 8 : 32;
  own.training.augment = {detector.needs.defects ? "none" : "crop"};
  if (detector.training->prefer != nullptr) detector.training->prefer(own.training);
  if (detector.training->trains_model && training.optimizer == "adamw" && training.lr == 0) {
    own.training.own_rate *= own.training.highest_rate() / model_rate;
    own.training.lr = model_rate;
  }
  Fields fields = fields_of(own);
  const Json given = changed_options(*this);
  for (const auto& [name, value] : given.items()) fields.set(name, value, "");
  own.training.lr = own.training.highest_rate();
  return own;
}

Tutor::Tutor(const TutorOptions& options, const Inputs& inputs, const Model& model, const Dataset& data,
             const Context& context)
    : options_(options),
      context_(context),
      checkpoint_(context.checkpoint(with_recipe(inputs, model.info().recipe))),
      untrained_(checkpoint_, context.runtime.device),
      weights_(untrained_.model().digest(context.runtime)),
      model_rate_(rate_for(untrained_.model())) {
  const NativeModel& own = untrained_.model();
  require_trainable(options.training, own.info(), data.catalog());
  precision_ =
      choose_precision(context.pass.precision, {&own, {{own.info().layers.back(), "auto"}}}, data, context.runtime)
          .arithmetic.precision;
}

Course& Tutor::plan(const Material& material, bool keeps_head) {
  material_ = &material;
  keeps_head_ = keeps_head;
  course_ = std::make_unique<Course>(material, untrained_.lens(), keeps_head, context_.runtime);
  return *course_;
}

fs::path Tutor::folder_of(const Entrant& entrant) const {
  return context_.out.empty() ? fs::path() : context_.out / "runs" / entrant.detector->name;
}

Json Tutor::settings_of(const Entrant& entrant) const {
  const Detector& detector = *entrant.detector;
  TutorOptions own = options_.for_detector(detector, model_rate_);
  Json settings = fields_of(own).values();
  for (const Parameter& parameter : entrant.parameters) {
    if (parameter.is_for_training) settings[detector.name + "." + parameter.name] = parameter.grid.front();
  }
  const Dataset* others = uses_others(detector) ? course_->others.data.get() : nullptr;
  settings.update({{"seed", context_.runtime.seed},
                   {"precision", context_.pass.precision},
                   {"head", keeps_head_ ? "model" : "probe"},
                   {"digest_groups", detector.needs.groups ? course_->groups : Indices()},
                   {"digest_weights", weights_},
                   {"digest_images", digest_of({course_->train.data.get(), others})}});
  return settings;
}

void Tutor::enrol(Entrant& entrant, const Overrides& overrides, bool searches) const {
  const Detector& detector = *entrant.detector;
  if (options_.training.micro_batch > 0 && !detector.training->is_separable)
    throw Error("--micro-batch", sformat("the loss of {} needs the whole batch at once", detector.name),
                "lower --batch-size instead");
  entrant.make_grid({course_->train.size(), course_->width(), course_->class_count()}, overrides, searches);
  const Ranks& ranks = context_.runtime.ranks;
  const fs::path folder = folder_of(entrant);
  if (ranks.agreed(!folder.empty() && fs::exists(folder)).get<bool>()) RunFolder(folder, settings_of(entrant), ranks);
}

Graduate Tutor::train(Entrant& entrant) const {
  const Detector& detector = *entrant.detector;
  Graduate graduate = {Pupil(checkpoint_, context_.runtime.device), *material_};
  Course course = *course_;
  if (detector.runs_alone()) graduate.material.lens = graduate.pupil.lens();
  graduate.material.train = course.train;
  graduate.material.classes = course.classes;
  course.lens = graduate.material.lens;
  course.setting = entrant.settings.front();
  const TutorOptions own = options_.for_detector(detector, model_rate_);
  course.options = own.training;
  course.trains_norms = own.train_norms;

  RunFolder folder(folder_of(entrant), settings_of(entrant), context_.runtime.ranks);
  Lesson lesson(detector, course);
  const auto mark = [](Journal& journal) { journal.history.push_back({{"step", journal.step()}}); };
  Trainer{graduate.pupil.model(),
          lesson,
          lesson.streams(),
          course.options,
          precision_,
          context_.runtime,
          mark,
          /*saves_model=*/false,
          "Training " + detector.name,
          /*keeps_tensors=*/true}
      .run(folder);
  entrant.state = lesson.result();
  graduate.pupil.store(entrant.state);
  graduate.record = record_of(folder.journal(), own, lesson.trains_model());
  return graduate;
}

std::string name_with_variant(const std::string& name, const Json& record) {
  return record.is_null() || record.at("frozen").is_null()
             ? name
             : sformat("{}, frozen up to {}", name, record.at("frozen").get<std::string>());
}

}  // namespace unseen::ood
