#pragma once

#include "unseen/data/listing.h"

namespace unseen {

/// Makes clouds of what a listing holds. Any first points of one are a fair sample of it.
class CloudReader {
 public:
  /// `up` is the value of --up.
  CloudReader(const Listing& listing, const std::string& up, uint64_t seed)
      : up_(listing.is_ready ? "y" : up),
        seed_(seed),
        keeps_order_(listing.keeps_order),
        is_ready_(listing.is_ready),
        is_framed_(listing.is_framed) {}

  /// A mesh is sampled by area. A cloud is centred and scaled into the unit ball, unless it is an array's and nearly so
  /// already.
  Image operator()(const StoredImage& stored) const;
  /// The same for two only if they give the same cloud.
  std::string digest(const StoredImage& stored) const;

 private:
  std::string up_;
  uint64_t seed_;
  bool keeps_order_;
  bool is_ready_;
  bool is_framed_;
};

}  // namespace unseen
