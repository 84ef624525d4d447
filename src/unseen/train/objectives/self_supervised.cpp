// T-SSL. Each image is drawn towards the prototype of its cluster within its own domain, and the target's predictions
// are made confident and varied: Yue et al. 2021, arXiv:2103.16765.
#include <ATen/ops/cross_entropy_loss.h>

#include "unseen/core/format.h"
#include "unseen/core/random.h"
#include "unseen/metrics/kmeans.h"
#include "unseen/train/objectives/adaptation.h"

namespace unseen::adapt {
namespace {

/// A running unit embedding for each image of one domain, and two clusterings of them.
class Bank {
 public:
  Bank(std::string name, const at::Tensor& embeddings, const Setting& setting)
      : name_(std::move(name)),
        seed_(setting.seed),
        epoch_((embeddings.size(0) + setting.batch_size - 1) / setting.batch_size),
        rows_(ops::unit_rows(embeddings).to(setting.device)) {
    for (const int64_t per_class : {1, 2}) {
      const int64_t count = std::min(per_class * setting.start.head.size(0), rows_.size(0));
      groupings_.push_back({rows_.new_zeros({count, rows_.size(1)}), rows_.new_zeros({rows_.size(0)}, at::kLong)});
    }
  }

  void cluster_each_epoch(int64_t done) const {
    if (done % epoch_ != 0) return;
    const at::Tensor rows = rows_.cpu();
    for (const auto& [prototypes, clusters] : groupings_) {
      const uint64_t seed = derive_seed(seed_, sformat("{} clusters {}", name_, done));
      const at::Tensor found = to_tensor(kmeans(rows, prototypes.size(0), /*restarts=*/3, seed).front().clusters);
      clusters.copy_(found);
      prototypes.copy_(ops::unit_rows(rows.new_zeros(prototypes.sizes()).index_add_(0, found, rows)));
    }
  }

  /// The cross-entropy of each image's own cluster, averaged over the clusterings. Its row of the bank then moves.
  at::Tensor loss(const at::Tensor& embeddings, const Indices& rows) const {
    constexpr double temperature = 0.1;
    const at::Tensor units = ops::unit_rows(embeddings);
    const at::Tensor places = to_tensor(rows).to(units.device());
    at::Tensor sum = units.new_zeros({});
    for (const auto& [prototypes, clusters] : groupings_)
      sum = sum + at::cross_entropy_loss(units.mm(prototypes.t()) / temperature, clusters.index_select(0, places));
    move_halfway(units.detach(), rows);
    return sum / std::ssize(groupings_);
  }

  void add_state(NamedTensors& tensors) const {
    tensors[name_ + ".bank"] = rows_;
    for (size_t i = 0; i < groupings_.size(); ++i) {
      tensors[sformat("{}.prototypes.{}", name_, i)] = groupings_[i].prototypes;
      tensors[sformat("{}.clusters.{}", name_, i)] = groupings_[i].clusters;
    }
  }

 private:
  struct Grouping {
    at::Tensor prototypes;
    at::Tensor clusters;
  };

  void move_halfway(const at::Tensor& units, const Indices& drawn) const {
    // Of two writes to one row, either could win.
    const Indices firsts = indices_where(
        std::ssize(drawn), [&](int64_t i) { return std::ranges::find(drawn, drawn[i]) == drawn.begin() + i; });
    const at::Tensor places = to_tensor(gathered(drawn, firsts)).to(units.device());
    const at::Tensor fresh = units.index_select(0, to_tensor(firsts).to(units.device()));
    rows_.index_copy_(0, places, ops::unit_rows(rows_.index_select(0, places) + fresh));
  }

  std::string name_;
  uint64_t seed_;
  int64_t epoch_;
  at::Tensor rows_;
  std::vector<Grouping> groupings_;
};

class SelfSupervised final : public Adaptation {
 public:
  explicit SelfSupervised(const Setting& setting)
      : Adaptation(setting, Head::cosine),
        source_("source", setting.start.source, setting),
        target_("target", setting.target, setting) {}

  bool is_separable() const override { return false; }

  void begin_step(int64_t done) override {
    Adaptation::begin_step(done);
    source_.cluster_each_epoch(done);
    target_.cluster_each_epoch(done);
  }

  NamedTensors state() const override {
    NamedTensors tensors = Adaptation::state();
    source_.add_state(tensors);
    target_.add_state(tensors);
    return tensors;
  }

 private:
  at::Tensor added_loss(const at::Tensor& source, const at::Tensor& target,
                        const std::vector<Batch>& batches) override {
    const at::Tensor log_p = logits(target).log_softmax(1);
    const at::Tensor variety = mean_entropy(log_p.logsumexp(0) - std::log(log_p.size(0)));
    return ramp() * (source_.loss(source, batches[0].rows) + 0.5 * target_.loss(target, batches[1].rows) +
                     0.05 * mean_entropy(log_p) - 0.5 * variety);
  }

  Bank source_;
  Bank target_;
};

}  // namespace

Method self_supervised() {
  return {"ssl", "prototypes within each domain, and confident, varied predictions", make<SelfSupervised>};
}

}  // namespace unseen::adapt
