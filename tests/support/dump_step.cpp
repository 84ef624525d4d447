// Lets the Python tests compare what no command shows with transformers and PyTorch.
// Usage: dump_step WHAT MODEL IN.safetensors OUT.safetensors DEVICE   WHAT is "tokens", "prompts", "clouds",
// "augment", "frames", "hcmoco", a method of `adapt`, or a detector that trains.
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/stack.h>

#include <iostream>

#include "unseen/core/device.h"
#include "unseen/data/clouds/wolfmix.h"
#include "unseen/data/frames/frame_set.h"
#include "unseen/detectors/trained/lesson.h"
#include "unseen/detectors/trained/pupil.h"
#include "unseen/models/checkpoint.h"
#include "unseen/models/clip/source.h"
#include "unseen/ops/path.h"
#include "unseen/ops/pool.h"
#include "unseen/ops/training.h"
#include "unseen/train/objectives/adaptation.h"
#include "unseen/train/objectives/multimodal/objective.h"
#include "unseen/train/parameters.h"

namespace unseen {
namespace {

NamedTensors tokens(const std::string& model, const Safetensors& input) {
  const clip::Tokenizer tokenizer(*open_repository(model, {}));
  Indices all;
  for (const std::string& text : Json::parse(input.metadata.at("texts")).get<Strings>()) {
    const Indices own = tokenizer.encode(text);
    all.push_back(tokenizer.start());
    all.insert(all.end(), own.begin(), own.end());
    all.push_back(tokenizer.end());
  }
  return {{"tokens", to_tensor(all)}};
}

void add_gradients(const NamedTensors& tensors, NamedTensors& output) {
  for (const auto& [name, tensor] : tensors) {
    if (tensor.grad().defined()) output["gradient." + name] = tensor.grad();
  }
}

NamedTensors prompt_step(const std::string& model, const Safetensors& input, c10::Device device) {
  const Checkpoint checkpoint(model, {}, {});
  clip::Prompts prompts = checkpoint.clip()->prompts.value_or(clip::Prompts());
  for (auto& [name, tensor] : prompts.tensors) tensor = trainable(tensor, device);
  const auto reader = checkpoint.clip()->reader();
  move_tensors(reader->tower.tensors(), device);
  const clip::TextHead head(reader, prompts, prompts.classes);
  NamedTensors output = {{"logits", head.logits(input.tensors.at("embeddings").to(device))}};
  at::cross_entropy_loss(output["logits"], input.tensors.at("labels").to(device)).backward();
  add_gradients(prompts.tensors, output);
  return output;
}

/// The fourth of ten steps, at strength 2.
NamedTensors adaptation_step(const std::string& method, const std::string& name, const Safetensors& input,
                             c10::Device device) {
  const NamedTensors& given = input.tensors;
  const auto model = Checkpoint(name, {}, {}).load();
  model->copy_to(device);
  model->make_trainable();
  const adapt::Start start(given.at("source.embeddings"), to_vector<int64_t>(given.at("labels")));
  const auto objective = std::ranges::find(adapt::methods(), method, &adapt::Method::name)
                             ->make({start, given.at("target.embeddings"), 10, /*batch_size=*/1, 2, 0, device});
  objective->begin_step(0);
  objective->begin_step(3);
  NamedTensors output;
  for (const auto& [key, tensor] : objective->state()) output["before." + key] = tensor.detach().clone();
  std::vector<Batch> batches;
  for (const std::string domain : {"source", "target"})
    batches.push_back({to_vector<int64_t>(given.at(domain + ".rows")), {{"image", given.at(domain + ".pixels")}}});
  const ops::TrainingScope training(0);
  output["loss"] = objective->loss(*model, batches);
  output["loss"].backward();
  add_gradients(model->tensors(), output);
  add_gradients(objective->state(), output);
  for (const auto& [key, tensor] : objective->state()) output["after." + key] = tensor;
  return output;
}

/// One step on `clouds`. If it `mixes`, what RSMix made of them is given too.
NamedTensors cloud_step(const std::string& name, const Safetensors& input, c10::Device device) {
  const at::Tensor clouds = input.tensors.at("clouds");
  const bool mixes = input.metadata.contains("mixes");
  const auto model = Checkpoint(name, {}, {}).load();
  model->copy_to(device);
  model->make_trainable();
  std::optional<ops::PlainScope> plain;
  if (input.metadata.contains("plain")) plain.emplace();
  uint64_t seed = 0;
  while (mixes && rs_mix(clouds, QuickRandom(seed, "mix 0")).shares.front() < 0.1) ++seed;
  const ops::TrainingScope training(seed);
  NamedTensors output = {{"loss", cloud_entropy(to_vector<int64_t>(input.tensors.at("labels")), mixes)
                                      ->loss(*model, {{first_indices(clouds.size(0)),
                                                       {{"image", ops::as_map(clouds, clouds.size(1))}}}})}};
  output["loss"].backward();
  add_gradients(model->tensors(), output);
  for (const auto& [key, tensor] : model->tensors()) output["after." + key] = tensor;
  const MixedClouds mixed = rs_mix(clouds, QuickRandom(seed, "mix 0"));
  output.insert(
      {{"mixed", mixed.clouds}, {"partners", to_tensor(mixed.partners)}, {"shares", to_tensor(mixed.shares)}});
  return output;
}

/// Each batch of `clouds`, [batches, clouds, points, 3], under that augmentation.
NamedTensors augmented(const std::string& name, const Safetensors& input) {
  std::vector<at::Tensor> batches = input.tensors.at("clouds").unbind();
  std::vector<float> shares;
  for (uint64_t seed = 0; at::Tensor& batch : batches) {
    std::vector<at::Tensor> clouds = batch.unbind();
    for (at::Tensor& cloud : clouds) cloud = augment_cloud(cloud, {name}, QuickRandom(seed++, "cloud"));
    batch = at::stack(clouds);
    if (!mixes_clouds({name})) continue;
    const MixedClouds mixed = rs_mix(batch, QuickRandom(seed, "mix"));
    batch = mixed.clouds;
    shares.insert(shares.end(), mixed.shares.begin(), mixed.shares.end());
  }
  return {{"clouds", at::stack(batches)}, {"shares", to_tensor(shares)}};
}

/// Some frames of that DATA: as they are read, or as one augmentation shows them.
NamedTensors frames_of(const std::string& source, const Safetensors& input) {
  using namespace multimodal;
  const FrameSet set = open_frames(source, {});
  NamedTensors output;
  for (int64_t number = 0; const int64_t row : elements<int64_t>(input.tensors.at("rows"))) {
    Frame frame = set.entries.at(row).read(Kinds().set());
    if (input.metadata.contains("augment")) {
      const Window window = Window::drawn(frame, split(input.metadata.at("augment"), ','), Random(number, "window"));
      frame = seen_through(window, frame, /*side=*/128, mirror_parts(set.parts));
    }
    for (const Kind kind : {rgb, depth, keypoints, mask}) {
      if (frame[kind].defined()) output[c10::str(number, ".", kind_names[kind])] = frame[kind];
    }
    ++number;
  }
  return output;
}

/// One step with every term on the `rows` of a list, whose frames are as large as the input.
NamedTensors hcmoco_step(const std::string& encoder, const Safetensors& input, c10::Device device) {
  using namespace multimodal;
  const FrameSet set = open_frames(input.metadata.at("list"), {});
  std::array<Indices, modalities.size()> holders;
  for (const Kind kind : modalities)
    holders[kind] = indices_where(std::ssize(set.entries),
                                  [&](int64_t row) { return set.entries[row].read(Kinds().set())[kind].defined(); });
  const int64_t side = size_of(set.entries.front().read(Kinds().set())).width;
  const ModelOptions options = {.size = {std::to_string(side)}, .untrained = Recipe()};
  const std::vector<Checkpoint> checkpoints = {
      {encoder, options, {}}, {encoder, {.size = options.size, .untrained = Recipe{.takes_depth = true}}, {}}};
  Network network(checkpoints, std::ssize(set.parts), /*seed=*/0, device);
  Hcmoco objective(network, holders, "", /*seed=*/0);
  objective.aim_at({true, true, input.tensors.at("weights")});
  std::vector<Batch> batches;
  for (const int64_t row : elements<int64_t>(input.tensors.at("rows"))) {
    const Frame frame = set.entries[row].read(Kinds().set());
    batches.push_back(batch_of(row, seen_through(Window::around({side, side}), frame, side), network));
  }
  NamedTensors output;
  for (const auto& [key, tensor] : objective.state()) output["before." + key] = tensor.detach().clone();
  const ops::TrainingScope training(0);
  output["loss"] = objective.loss(network.encoder(rgb).backbone(), batches);
  output["loss"].backward();
  add_gradients(objective.state(), output);
  for (const auto& [key, tensor] : objective.state()) output["after." + key] = tensor;
  for (const Kind kind : modalities) {
    if (!holders[kind].empty())
      output[c10::str("negatives.", kind_names[kind])] =
          Bank(holders[kind], Random(0, ""), at::kCPU).draw(std::ssize(batches), 0);
  }
  std::tie(output["cells"], output["draws"]) = Hcmoco::draw_cells(input.tensors.at("has_depth"), 0);
  return output;
}

ood::Examples examples_in(const std::string& folder, const Model& model, const Runtime& runtime) {
  const SharedData data = open_dataset(folder, {}, 0);
  const Features features =
      run_pass(model, *data, {pooled_layers(model.info(), {})}, {.precision = "fp32", .no_cache = true}, runtime);
  return {std::make_shared<Features>(features), data, first_indices(data->catalog().size()), data->catalog().labels};
}

/// The first step, on the folders "train" and "others", with the `groups` of the classes.
NamedTensors detector_step(const ood::Detector& detector, const std::string& name, const Safetensors& input,
                           c10::Device device) {
  const Runtime runtime = {.device = device};
  const ood::Pupil pupil(Checkpoint(name, {}, {}), device);
  NativeModel& model = pupil.model();
  ood::Material material = {pupil.lens()};
  material.train = examples_in(input.metadata.at("train"), model, runtime);
  material.classes = material.train.data->catalog().classes;
  ood::Course course(material, pupil.lens(), /*keeps_head=*/false, runtime);
  if (input.metadata.contains("others")) course.others = examples_in(input.metadata.at("others"), model, runtime);
  course.groups = to_vector<int64_t>(input.tensors.at("groups"));
  ood::Entrant entrant = {&detector};
  entrant.make_grid({course.train.size(), course.width(), course.class_count()},
                    ood::parse_overrides({"udg.clusters=9"}), false);
  course.setting = entrant.settings.front();
  course.options.augment = {"crop"};
  course.trains_norms = input.metadata.contains("trains_norms");

  ood::Lesson lesson(detector, course);
  if (lesson.trains_model()) model.make_trainable();
  for (const auto& [key, tensor] : model.tensors())
    tensor.requires_grad_(tensor.requires_grad() && lesson.trains(tensor));
  lesson.begin_step(0);
  NamedTensors output;
  for (const auto& [key, tensor] : lesson.state()) output["before." + key] = tensor.detach().clone();
  std::vector<Batch> batches;
  for (Stream& stream : lesson.streams()) {
    const std::string number = std::to_string(batches.size());
    const Batch& batch =
        batches.emplace_back(stream.draw(0, parse_integer(input.metadata.at("batch")).value_or(0), runtime));
    output["rows." + number] = to_tensor(batch.rows);
    if (!batch.tensors.empty()) output["pixels." + number] = batch.tensors.at("image");
  }
  for (const auto& [key, tensor] : lesson.step(batches).drawn) output["drawn." + key] = tensor;
  const ops::TrainingScope training(0);
  output["loss"] = lesson.loss(model, batches);
  output["loss"].backward();
  add_gradients(model.tensors(), output);
  add_gradients(lesson.state(), output);
  for (const auto& [key, tensor] : lesson.state()) output["after." + key] = tensor;
  return output;
}

}  // namespace
}  // namespace unseen

int main(int argc, char** argv) try {
  using namespace unseen;
  const Strings arguments(argv + 1, argv + argc);
  const std::string& what = arguments.at(0);
  const Safetensors input = read_safetensors(arguments.at(2));
  const c10::Device device = open_device(arguments.at(4), 0);
  const ood::Detector* detector = ood::find_detector(what);
  NamedTensors output = detector != nullptr ? detector_step(*detector, arguments[1], input, device)
                        : what == "tokens"  ? tokens(arguments[1], input)
                        : what == "clouds"  ? cloud_step(arguments[1], input, device)
                        : what == "frames"  ? frames_of(arguments[1], input)
                        : what == "hcmoco"  ? hcmoco_step(arguments[1], input, device)
                        : what == "augment" ? augmented(arguments[1], input)
                        : what == "prompts" ? prompt_step(arguments[1], input, device)
                                            : adaptation_step(what, arguments[1], input, device);
  for (auto& [name, tensor] : output) tensor = tensor.detach().cpu().contiguous();
  write_safetensors(arguments[3], {output});
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
