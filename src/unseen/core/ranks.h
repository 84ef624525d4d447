#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <string>
#include <vector>

#include "unseen/core/error.h"
#include "unseen/core/json.h"
#include "unseen/core/launch.h"

namespace unseen {

/// The processes that run one command together, as this one sees them; by default, this one alone. Every rank takes
/// the same steps, so each must make the same exchanges in the same order, and from outside `Runtime::for_each`.
class Ranks {
 public:
  /// Waits for the others. From then on, the loss of one sets `stop_requested` in the rest.
  static Ranks join(const Launch& launch);

  int64_t rank() const { return rank_; }
  int64_t size() const { return size_; }
  /// The one that shows and saves the result.
  bool leads() const { return rank_ == 0; }

  struct Share {
    int64_t first = 0;
    int64_t count = 0;
  };
  /// The run of `count` rows that falls to this rank, or to another, in whole blocks.
  Share share(int64_t count, int64_t block = 1) const { return share_of(rank_, count, block); }
  Share share_of(int64_t rank, int64_t count, int64_t block) const;

  /// Each rank's value, in order.
  std::vector<Json> gather(const Json& own) const;
  /// The leader's.
  Json agreed(const Json& own) const { return gather(own).front(); }
  /// Throws unless all ranks give the same text. `what` is in the plural.
  void require_same(const std::string& what, const std::string& text) const;

  /// These change the tensors in place: to their sum over the ranks; to one rank's; and so that each rank's share of
  /// the rows is that rank's.
  void sum(const std::vector<at::Tensor>& tensors) const;
  void broadcast(const at::Tensor& tensor, int64_t from = 0) const;
  void merge_shares(const at::Tensor& rows, int64_t block = 1) const;

  /// Waits until all have finished or, unless this one `succeeded`, tells them to stop. Returns what there is to say if
  /// another has stopped the job.
  std::optional<Error> leave(bool succeeded) const;

 private:
  class Group;

  int64_t rank_ = 0;
  int64_t size_ = 1;
  std::shared_ptr<Group> group_;
};

}  // namespace unseen
