#pragma once

#include <set>

#include "unseen/commands/audit/options.h"

namespace unseen::audit {

/// Images in an order of which every beginning is a fair sample, so that a larger sample holds the smaller ones.
class Pool {
 public:
  Pool() = default;
  /// Each class comes in proportion to its size, once `first_of_each` of its images have.
  Pool(SharedData data, uint64_t seed, int64_t first_of_each = 0);

  int64_t size() const { return std::ssize(order_); }
  /// Of all the rows that it was made from.
  const Catalog& catalog() const { return data_->catalog(); }
  SharedData first(int64_t count) const;
  SharedData all() const { return first(size()); }
  Pool where(const std::function<bool(int64_t row)>& holds) const;
  /// Moves the rows for which that holds to the front.
  void prefer(const std::function<bool(int64_t row)>& holds);

 private:
  SharedData data_;
  Indices order_;
};

/// The images of an audit.
struct Pools {
  Pools(const AuditOptions& options, const Context& context);

  /// From the tests.
  void leave_out(const std::set<std::string>& names);
  /// Makes sure that there are images to fit a probe to, of every class that is tested.
  void provide_for_probe(uint64_t seed);
  /// At most that many, of no more classes than they can tell apart. Those that are run anyway come first.
  SharedData for_layers(int64_t count, const Catalog& tested, const Catalog& fitted, uint64_t seed) const;
  /// Copies of the `tested` images come first, so that the two can be paired.
  SharedData shifted_sample(size_t set, int64_t count, const Catalog& tested) const;

  SharedData data;  ///< The splits that are tested on.
  Pool usable;      ///< Those, less what was left out.
  Pool test;        ///< Those, less any half that a probe is fitted to.
  Pool train;       ///< Empty if there are none.
  bool is_halved = false;
  std::vector<std::pair<NamedSource, Pool>> shifted;
  Pool outliers;
  int64_t training_images = 0;  ///< That were given as such.
  /// The test images of a patient, say, who is also in the training set, and that group.
  std::map<std::string, std::string> sharing_groups;
  Strings notes;
};

}  // namespace unseen::audit
