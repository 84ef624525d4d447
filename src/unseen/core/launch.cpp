#include "unseen/core/launch.h"

#include "unseen/core/error.h"
#include "unseen/core/format.h"
#include "unseen/core/text.h"

namespace unseen {
namespace {

constexpr int64_t most_ranks = 1 << 16;
constexpr const char* use_launcher = "start the ranks with torchrun or srun, or give --ranks one to run alone";

std::string text_in(const char* name) {
  const std::optional<std::string> text = environment(name);
  if (!text) throw Error(name, "it is not set, although this process is one of several ranks", use_launcher);
  return *text;
}

int64_t number_in(const char* name, int64_t most) {
  const int64_t number = parse_integer(text_in(name)).value_or(-1);
  if (number < 0 || number > most)
    throw Error(name, sformat("'{}' is not a number from 0 to {}", text_in(name), most), use_launcher);
  return number;
}

/// Two steps that share a node get different ports, below those that Linux hands out by itself.
int64_t port_of_step() {
  return 15'000 + (number_in("SLURM_JOB_ID", INT32_MAX) * 101 + number_in("SLURM_STEP_ID", UINT32_MAX)) % 14'000;
}

}  // namespace

std::string first_host(const std::string& list) {
  std::string host;
  bool in_range = false;
  bool has_first = false;
  for (const char letter : list) {
    if (letter == ',' && !in_range) break;
    if (letter == '[' || letter == ']') {
      in_range = letter == '[';
      has_first = false;
    } else if (in_range && (letter == ',' || letter == '-')) {
      has_first = true;
    } else if (!has_first) {
      host += letter;
    }
  }
  return host;
}

std::optional<Launch> Launch::find() {
  // torchrun comes first, since srun may have started it. SLURM_NTASKS is also set in a batch script, which runs once.
  const bool is_torchrun = environment("RANK") && environment("WORLD_SIZE");
  if (!is_torchrun && !environment("SLURM_STEP_NUM_TASKS")) return std::nullopt;
  Launch launch = {.size = number_in(is_torchrun ? "WORLD_SIZE" : "SLURM_STEP_NUM_TASKS", most_ranks)};
  if (launch.size < 2) return std::nullopt;
  launch.rank = number_in(is_torchrun ? "RANK" : "SLURM_PROCID", launch.size - 1);
  launch.host =
      is_torchrun || environment("MASTER_ADDR") ? text_in("MASTER_ADDR") : first_host(text_in("SLURM_STEP_NODELIST"));
  launch.port = static_cast<uint16_t>(is_torchrun || environment("MASTER_PORT") ? number_in("MASTER_PORT", UINT16_MAX)
                                                                                : port_of_step());
  launch.hosts_meeting = launch.rank == 0 && environment("TORCHELASTIC_USE_AGENT_STORE") != "True";
  return launch;
}

}  // namespace unseen
