#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace unseen {

/// What torchrun or srun tells a process that it starts.
struct Launch {
  int64_t rank = 0;
  int64_t size = 1;
  std::string host;  ///< Where the ranks meet.
  uint16_t port = 0;
  bool hosts_meeting = false;  ///< This process listens there, since no agent of torchrun does.

  /// From the environment; nothing unless it is one of several.
  static std::optional<Launch> find();
};

/// The first of a list of hosts as Slurm writes it: "gpu07" of "gpu[07-09,12],big1".
std::string first_host(const std::string& list);

}  // namespace unseen
