#pragma once

#include "unseen/data/listing.h"

namespace unseen {

/// Makes clouds of what a listing holds. Any first points of one are a fair sample of it.
class CloudReader {
 public:
  /// `up` is the value of --up. Adds to the `notes` what it will do to arrays.
  CloudReader(const Listing& listing, std::string up, uint64_t seed, Strings& notes);

  /// A mesh is sampled by area. A file's cloud is centred and scaled into the unit ball; so is an array's, unless the
  /// array is of about that size already.
  at::Tensor operator()(const StoredImage& stored) const;
  /// The same for two only if they give the same cloud.
  std::string digest(const StoredImage& stored) const;

 private:
  std::string up_;
  uint64_t seed_;
  bool keeps_order_;
  bool is_framed_;
  bool normalises_arrays_ = false;
};

}  // namespace unseen
