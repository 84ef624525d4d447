#include "unseen/core/ranks.h"

#include <condition_variable>
#include <list>
#include <regex>
#include <thread>

#include "unseen/core/error.h"
#include "unseen/core/format.h"
#include "unseen/core/gloo.h"
#include "unseen/core/interrupt.h"
#include "unseen/core/text.h"

namespace unseen {
namespace {

using namespace std::chrono_literals;

constexpr auto longest_silence = 30s;

template <class T>
T awaited(std::future<T> future) {
  while (future.wait_for(50ms) != std::future_status::ready) check_interrupt();
  return future.get();
}

/// Closing a group waits for its exchanges, which may never end once a rank is lost.
void keep_forever(const GlooGroup& group) {
  static auto* const kept = new std::list<GlooGroup>();
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  kept->push_back(group);
}

/// The first sentence, without the place in Gloo's source that it starts with.
std::string gist_of(const std::exception& error) {
  const std::string line =
      std::regex_replace(shortened(split(error.what(), '\n').front(), 400), std::regex(R"(^\[[^\]]*\] *)"), "");
  return line.substr(0, line.find(". "));
}

}  // namespace

/// The connections, and a thread that keeps the ranks' pulse. A rank may compute for hours between two exchanges, and
/// must not wait for the next to learn that the job is lost.
class Ranks::Group {
 public:
  enum class State : uint8_t { working, finished, failed };

  Group(const std::pair<GlooGroup, GlooGroup>& groups, const Launch& launch)
      : work(groups.first), pulse_(groups.second), rank_(launch.rank), size_(launch.size) {
    keeper_ = std::thread([this] { keep_pulse(); });
  }
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group() { end(State::failed); }

  void wait_for(std::future<void> exchange) {
    try {
      awaited(std::move(exchange));
    } catch (const Interrupted&) {
      keep_forever(work);
      throw;
    } catch (const std::exception& error) {
      keep_forever(work);
      record(lost_contact(error));
      throw Interrupted();
    }
  }

  /// Returns why the job has stopped, if that is another rank's doing.
  std::optional<Error> end(State state) {
    if (!keeper_.joinable()) return std::nullopt;
    {
      const std::scoped_lock lock(mutex_);
      state_ = state;
    }
    changed_.notify_one();
    keeper_.join();
    if (trouble_) stop_requested = false;
    return trouble_;
  }

  const GlooGroup work;

 private:
  static Error stopped(const std::string& cause) {
    return {"", cause, "mend that rank or its machine, and run the same command again: it resumes from what was kept"};
  }

  static Error lost_contact(const std::exception& error) {
    return stopped(sformat("another rank was lost, so the job has stopped ({})", gist_of(error)));
  }

  void record(const Error& trouble) {
    const std::scoped_lock lock(mutex_);
    if (!trouble_) trouble_ = trouble;
    stop_requested = true;
  }

  /// All ranks learn each other's state at every beat, and so stop beating together.
  void keep_pulse() {
    for (Indices states; states != Indices(size_, static_cast<int64_t>(State::finished));) {
      const at::Tensor beat = to_tensor(Indices(size_));
      {
        std::unique_lock lock(mutex_);
        changed_.wait_for(lock, 250ms, [&] { return state_ != State::working; });
        elements<int64_t>(beat)[rank_] = static_cast<int64_t>(state_);
      }
      try {
        pulse_.sum(beat).get();
      } catch (const std::exception& error) {
        return record(lost_contact(error));
      }
      states = to_vector<int64_t>(beat);
      if (states[rank_] == static_cast<int64_t>(State::failed)) return;
      if (const auto failed = std::ranges::find(states, static_cast<int64_t>(State::failed)); failed != states.end())
        return record(stopped(sformat("rank {} has stopped, and so has the job", failed - states.begin())));
    }
  }

  const GlooGroup pulse_;
  int64_t rank_;
  int64_t size_;
  std::mutex mutex_;
  std::condition_variable changed_;
  State state_ = State::working;
  std::optional<Error> trouble_;
  std::thread keeper_;
};

Ranks Ranks::join(const Launch& launch) {
  // On a thread that can be left behind, since connecting cannot be interrupted.
  std::packaged_task connect([launch] { return GlooGroup::connect(launch, longest_silence); });
  auto connected = connect.get_future();
  std::thread(std::move(connect)).detach();
  Ranks ranks;
  try {
    ranks.group_ = std::make_shared<Group>(awaited(std::move(connected)), launch);
  } catch (const Interrupted&) {
    throw;
  } catch (const std::exception& error) {
    throw Error(
        "",
        sformat("the {} ranks could not all meet at {}:{} ({})", launch.size, launch.host, launch.port, gist_of(error)),
        "start the same command on each; check MASTER_ADDR and MASTER_PORT, and name the network in "
        "GLOO_SOCKET_IFNAME. --ranks one runs alone");
  }
  ranks.rank_ = launch.rank;
  ranks.size_ = launch.size;
  return ranks;
}

Ranks::Share Ranks::share_of(int64_t rank, int64_t count, int64_t block) const {
  const int64_t blocks = (count + block - 1) / block;
  const auto start_of = [&](int64_t owner) { return std::min(count, (owner * blocks + size_ - 1) / size_ * block); };
  return {start_of(rank), start_of(rank + 1) - start_of(rank)};
}

std::vector<Json> Ranks::gather(const Json& own) const {
  if (!group_) return std::vector<Json>(1, own);
  std::vector<uint8_t> bytes = Json::to_cbor(own);  // Which, unlike JSON, keeps names that are not UTF-8.
  const at::Tensor counts = to_tensor(Indices(size_));
  elements<int64_t>(counts)[rank_] = std::ssize(bytes);
  sum({counts});
  bytes.resize(counts.max().item<int64_t>());
  const at::Tensor all = at::empty({size_, std::ssize(bytes)}, at::kByte);
  group_->wait_for(group_->work.gather(to_tensor(bytes), all.unbind()));
  std::vector<Json> values(size_);
  for (int64_t rank = 0; rank < size_; ++rank)
    values[rank] = Json::from_cbor(bytes_of(all[rank]).substr(0, elements<int64_t>(counts)[rank]));
  return values;
}

void Ranks::require_same(const std::string& what, const std::string& text) const {
  const std::vector<Json> texts = gather(text);
  const auto odd = std::ranges::find_if(texts, [&](const Json& other) { return other != texts.front(); });
  if (odd == texts.end()) return;
  throw Error("", sformat("ranks 0 and {} have different {}", odd - texts.begin(), what),
              "give every rank the same command, model and images; --ranks one lets each run alone");
}

void Ranks::sum(const std::vector<at::Tensor>& tensors) const {
  if (!group_) return;
  std::vector<std::pair<at::Tensor, std::future<void>>> started;
  started.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors) {
    const at::Tensor plain = tensor.cpu().contiguous();
    started.emplace_back(plain, group_->work.sum(plain));
  }
  for (size_t i = 0; auto& [plain, exchange] : started) {
    group_->wait_for(std::move(exchange));
    tensors[i++].copy_(plain);
  }
}

void Ranks::broadcast(const at::Tensor& tensor, int64_t from) const {
  if (!group_ || tensor.numel() == 0) return;
  const at::Tensor plain = tensor.detach().cpu().contiguous();
  group_->wait_for(group_->work.broadcast(plain, from));
  if (!plain.is_alias_of(tensor)) tensor.detach().copy_(plain);
}

void Ranks::merge_shares(const at::Tensor& rows, int64_t block) const {
  for (int64_t rank = 0; rank < size_; ++rank) {
    const auto [first, count] = share_of(rank, rows.size(0), block);
    broadcast(rows.narrow(0, first, count), rank);
  }
}

std::optional<Error> Ranks::leave(bool succeeded) const {
  return group_ ? group_->end(succeeded ? Group::State::finished : Group::State::failed) : std::nullopt;
}

}  // namespace unseen
