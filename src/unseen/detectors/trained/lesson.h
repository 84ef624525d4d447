#pragma once

#include "unseen/detectors/trained/course.h"
#include "unseen/detectors/trained/layers.h"
#include "unseen/detectors/trained/outputs.h"
#include "unseen/train/objective.h"

/// A detector that trains adds two functions: one that makes its own tensors, and a loss. Those whose names start with
/// "training." serve only that, and the others become its State.
namespace unseen::ood {

/// One batch, or a part of one.
struct Step {
  const Course& course;
  const std::vector<Batch>& batches;
  int64_t done = 0;
  NamedTensors drawn;  ///< What `Training::draw` gave, on the model's device.

  int64_t size() const { return std::ssize(batches.front().rows); }
  /// On the CPU, since that is where they are drawn.
  const at::Tensor& pixels(size_t stream = 0) const { return batches[stream].tensors.at("image"); }
  at::Tensor rows(size_t stream = 0) const { return to_tensor(batches[stream].rows).to(device_of(course.lens)); }
  at::Tensor labels() const;
  /// Of the images of every stream, as one batch, so that a batch norm cannot tell the streams apart.
  at::Tensor embeddings() const;
  at::Tensor cross_entropy(const at::Tensor& logits) const;
  /// For one image in this step, however the batch is divided.
  Random lot(int64_t image) const;
};

struct Training {
  /// What is drawn beside the training images.
  enum class Second : uint8_t { nothing, others, view };

  /// On the CPU. Those that ask for a gradient are trained.
  State (*start)(const Course&, Random&) = nullptr;
  /// May write to the others.
  at::Tensor (*loss)(const State&, const Step&) = nullptr;
  /// All that is left to chance in the loss.
  NamedTensors (*draw)(const Step&) = nullptr;
  /// Called before the step that follows `done` others.
  void (*prepare)(const State&, const Course&, int64_t done) = nullptr;
  /// Its own defaults, for the options that the user leaves alone.
  void (*prefer)(TrainOptions&) = nullptr;
  bool trains_model = true;
  Second second = Second::nothing;
  bool is_separable = true;  ///< See Objective.
};

/// Such a detector, as the trainer sees it.
class Lesson final : public Objective {
 public:
  Lesson(const Detector& detector, const Course& course);

  std::vector<Stream> streams() const;
  Step step(const std::vector<Batch>& batches) const;
  /// What it has learned, on the CPU.
  State result() const;

  at::Tensor loss(const NativeModel& model, const std::vector<Batch>& batches) override;
  void begin_step(int64_t done) override;
  bool trains_model() const override { return training_.trains_model; }
  bool trains(const at::Tensor& weight) const override;
  bool is_separable() const override { return training_.is_separable; }
  NamedTensors state() const override { return own_; }

 private:
  const Needs& needs_;
  const Training& training_;
  const Course& course_;
  State own_;
  int64_t done_ = 0;
};

/// Tensors that start with the course's head alone, as "head".
State with_head(const Course& course, Random& random);

/// How far each row of logits is from a uniform answer: lse(z) - mean(z).
inline at::Tensor certainty(const at::Tensor& z) { return z.logsumexp(1) - z.mean(1); }

/// A hyper-parameter of a loss.
inline Parameter for_training(const std::string& name, double usual, double least = 0, double most = 1e6,
                              bool is_whole = false) {
  return {name, usual, {}, least, most, is_whole, /*is_for_training=*/true};
}

/// A detector's own tensors, on the model's device.
State placed_for(const Lens& lens, const State& state);

/// Scores, [rows] or [rows, settings], from a State on the model's device.
using Judge = at::Tensor (*)(const State&, const Lens&, const Rows&, const Settings&);
Scorer scorer_of(Judge judge, const State& state, const Lens& lens);
template <Judge Function>
Scorer judged_by(const State& state, const Lens& lens) {
  return scorer_of(Function, state, lens);
}

/// Has the rows classified by those logits, which it returns in fp64.
at::Tensor answered(const Rows& rows, const at::Tensor& logits);
/// The msp of the layer "head", which also classifies.
at::Tensor head_doubt(const State& state, const Lens& lens, const Rows& rows, const Settings& settings);

constexpr Needs classifies = {.labels = true, .images = true};

Detector finetune();
Detector logitnorm();
Detector confbranch();
Detector g_odin();
Detector duq();
Detector mos();
Detector vos();
Detector csi();
Detector mood();
Detector sem_tuned();
Detector oe();
Detector mcd();
Detector udg();
Detector arpl();
Detector crosr();
Detector opengan();
Detector deepsvdd();
Detector kdad();
Detector cutpaste();
Detector draem();

}  // namespace unseen::ood
