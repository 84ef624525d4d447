#include "unseen/core/ranks.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <future>

#include "support/helpers.h"
#include "unseen/core/random.h"
#include "unseen/ops/channel_norm.h"
#include "unseen/ops/path.h"
#include "unseen/ops/training.h"

namespace unseen {
namespace {

/// Each rank is a thread here.
void on_ranks(int64_t size, const std::function<void(const Ranks&)>& work) {
  const auto port = static_cast<uint16_t>(10'000 + getpid() % 5000);
  std::vector<std::future<void>> running(size);
  for (int64_t rank = 0; rank < size; ++rank) {
    running[rank] = std::async(std::launch::async, [&, rank] {
      const Ranks ranks = Ranks::join({rank, size, "127.0.0.1", port, rank == 0});
      work(ranks);
      EXPECT_FALSE(ranks.leave(/*succeeded=*/true));
    });
  }
  for (std::future<void>& rank : running) rank.get();
}

TEST(Launch, ReadsTheFirstHostOfSlurmsLists) {
  EXPECT_EQ(first_host("gpu-a"), "gpu-a");
  EXPECT_EQ(first_host("gpu[07-09,12],big1"), "gpu07");
  EXPECT_EQ(first_host("big-1,gpu[07-09]"), "big-1");
  EXPECT_EQ(first_host("rack[2,4]-node[10-11].ib"), "rack2-node10.ib");
}

TEST(Ranks, SharesCoverEveryRowOnceInWholeBlocks) {
  on_ranks(3, [](const Ranks& ranks) {
    Random random(0, "shares");
    for (int trial = 0; trial < 30; ++trial) {
      const int64_t count = random.below(40);
      const int64_t block = 1 + random.below(8);
      const auto [first, own] = ranks.share(count, block);
      EXPECT_TRUE(own == 0 || first % block == 0);
      const at::Tensor rows = to_tensor(Indices(count, -1));
      std::ranges::copy(std::span<const int64_t>(first_indices(count)).subspan(first, own),
                        elements<int64_t>(rows).begin() + first);
      ranks.merge_shares(rows, block);
      EXPECT_EQ(to_vector<int64_t>(rows), first_indices(count));
    }
    EXPECT_EQ(ranks.gather(std::string(ranks.rank(), '\xff')).back().get<std::string>(), "\xff\xff");
  });
}

/// The plain path is the one that a GPU takes.
TEST(Ranks, ABatchNormOverThemIsTorchsOverTheWholeBatch) {
  const at::Tensor x = at::randn({5, 16, 3, 4}) * 2 + 3;
  const at::Tensor pull = at::randn({5, 16, 3, 4});
  const at::Tensor own = at::randn({4, 16});
  const auto outcome = [&](int64_t first, int64_t count, const Ranks& ranks) {
    const ops::BatchNorm norm = {own[0].clone().requires_grad_(), own[1], own[2].clone(), own[3].abs()};
    const at::Tensor input = x.narrow(0, first, count).clone().requires_grad_();
    const ops::TrainingScope training(0, {first, ranks, static_cast<double>(count) / 5});
    const at::Tensor y = norm(input, ops::Activation::relu, {});
    (y * pull.narrow(0, first, count)).sum().backward();
    ranks.sum({norm.weight.grad()});
    return std::array{y.detach(), input.grad(), norm.weight.grad(), norm.mean, norm.variance};
  };
  const auto whole = [&] {
    const ops::PlainScope plain;
    return outcome(0, 5, {});
  }();
  on_ranks(2, [&](const Ranks& ranks) {
    const auto [first, count] = ranks.share(5);
    for (const bool is_plain : {false, true}) {
      std::optional<ops::PlainScope> plain;
      if (is_plain) plain.emplace();
      for (size_t i = 0; const at::Tensor& part : outcome(first, count, ranks)) {
        EXPECT_TRUE(part.allclose(i < 2 ? whole[i].narrow(0, first, count) : whole[i], 1e-4, 1e-5)) << is_plain << i;
        ++i;
      }
    }
  });
}

}  // namespace
}  // namespace unseen
