#pragma once

#include "unseen/train/objective.h"

/// Unsupervised domain adaptation, as in Zhang et al. 2022 (arXiv:2106.07617). The first stream is the labelled source,
/// and the second the target, of whose labels nothing is known here.
namespace unseen::adapt {

/// What every run from one source starts with.
struct Start {
  /// Fits the head to the source's embeddings.
  Start(at::Tensor source_embeddings, Indices source_labels);

  at::Tensor source;  ///< [rows, width]
  Indices labels;
  at::Tensor head;  ///< [classes, width]
  double length;    ///< The mean length of an embedding.
};

struct Setting {
  const Start& start;
  at::Tensor target;  ///< Its embeddings.
  int64_t steps = 1;
  int64_t batch_size = 1;
  double strength = 1;  ///< Multiplies the weight of every term but the source's cross-entropy.
  uint64_t seed = 0;
  c10::Device device = c10::kCPU;
};

/// The source's cross-entropy, plus what a method adds. By itself it is the source-only baseline, which has one stream.
class Adaptation : public Objective {
 public:
  enum class Head : uint8_t { linear, cosine };
  explicit Adaptation(const Setting& setting, Head head = Head::linear);

  at::Tensor loss(const NativeModel& model, const std::vector<Batch>& batches) final;
  void begin_step(int64_t done) override;
  /// A cosine head becomes the linear one that predicts the same classes.
  void publish(const NativeModel& model) const final;
  NamedTensors state() const override;

 protected:
  /// From the embeddings of the two batches.
  virtual at::Tensor added_loss(const at::Tensor& source, const at::Tensor& target, const std::vector<Batch>& batches);

  at::Tensor logits(const at::Tensor& embeddings) const;
  /// Rises from 0 to the strength over the run (Ganin et al. 2016).
  double ramp() const { return ramp_; }

 private:
  Indices labels_;
  double length_;
  int64_t steps_;
  double strength_;
  ops::Affine head_;  ///< A cosine head has no bias.
  double ramp_ = 0;
};

/// The mean entropy of rows of log-probabilities.
inline at::Tensor mean_entropy(const at::Tensor& log_p) { return -(log_p.exp() * log_p).sum(-1).mean(); }

struct Method {
  std::string name;
  std::string summary;
  std::unique_ptr<Adaptation> (*make)(const Setting&);
};

const std::vector<Method>& methods();

Method adversarial();
Method minimax_entropy();
Method self_supervised();

template <class T>
std::unique_ptr<Adaptation> make(const Setting& setting) {
  return std::make_unique<T>(setting);
}

}  // namespace unseen::adapt
