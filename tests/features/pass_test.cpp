#include "unseen/features/pass.h"

#include <atomic>

#include "support/helpers.h"
#include "unseen/core/format.h"
#include "unseen/ops/cost.h"
#include "unseen/ops/precision.h"

namespace unseen {
namespace {

/// Image i is one pixel of level i. Every seventh cannot be read.
class Ramp final : public Dataset {
 public:
  Ramp() : Dataset(make_catalog()) {}
  Sample load(int64_t index) const override {
    if (index % 7 == 3) throw Error("", "it is damaged", "");
    return {index, catalog().names[index], {{"image", at::empty({1, 1, 3}, at::kByte).fill_(index)}}};
  }

 private:
  static Catalog make_catalog() {
    Catalog catalog = {.labels = cycling_classes(40, 2), .classes = {"even", "odd"}};
    for (int i = 0; i < 40; ++i) catalog.names.push_back(sformat("{:02}", i));
    return catalog;
  }
};

/// Its one layer is the pixel, and its logits are that and 20.25. In bf16, the pixel comes out `distortion` too large.
class Passthrough final : public Model {
 public:
  explicit Passthrough(double distortion) : distortion_(distortion) {}
  const ModelInfo& info() const override { return info_; }
  void forward(const at::Tensor& pixels, Taps& taps) const override {
    images += pixels.size(0);
    const at::Tensor x = pixels.flatten(1) * (ops::operand_type() == at::kBFloat16 ? 1 + distortion_ : 1);
    taps.offer(embedding_name, x);
    const at::Tensor logits = x.narrow(1, 0, 2).clone();
    logits.select(1, 1).fill_(20.25);
    taps.offer(logits_name, logits);
  }
  mutable std::atomic<int64_t> images = 0;

 private:
  double distortion_;
  ModelInfo info_ = {.recipe = {.input = {1, 1}, .rescale = 1},
                     .layers = {{.name = embedding_name, .width = 3, .cost = 1}},
                     .classes = HeadClasses(2)};
};

/// Sixteen products in a row. In int8, each puts its own distortion on the pixel.
class Chain final : public Model {
 public:
  explicit Chain(std::map<int64_t, double> distortions) : distortions_(std::move(distortions)) {}
  const ModelInfo& info() const override { return info_; }
  void forward(const at::Tensor& pixels, Taps& taps) const override {
    at::Tensor x = pixels.flatten(1);
    for (int64_t part = 0; part < info_.cost; ++part, ops::multiply_adds += x.size(0)) {
      if (ops::next_operand() == ops::kernels::Operand::int8 && distortions_.contains(part))
        x = x * (1 + distortions_.at(part));
    }
    taps.offer(embedding_name, x);
  }

 private:
  std::map<int64_t, double> distortions_;
  ModelInfo info_ = {.recipe = {.input = {1, 1}, .rescale = 1},
                     .layers = {{.name = embedding_name, .width = 3, .cost = 16}},
                     .cost = 16};
};

TEST(Pass, Int8LeavesOutOnlyThePartsThatFailTheCheck) {
  if (!ops::has_fast_int8()) GTEST_SKIP() << "our int8 kernels do not run on this CPU";
  const auto run = [](const Chain& model) {
    return run_pass(model, Ramp(), {pooled_layers(model.info(), {})}, {.precision = "int8"}, {});
  };
  const Features mixed = run(Chain({{2, 0.5}, {7, 0.01}, {15, NAN}}));
  EXPECT_EQ(mixed.origin["precision"], "int8");
  EXPECT_TRUE(has(mixed.origin["precision_reason"], "2 of the network's 16 parts stay in"));
  EXPECT_NEAR(mixed.layers[0].values[1][0].item<double>(), 1.01, 1e-6);

  std::map<int64_t, double> everywhere;
  for (int64_t part = 0; part < 16; ++part) everywhere[part] = 0.3;
  const Features unquantised = run(Chain(everywhere));
  EXPECT_NE(unquantised.origin["precision"], "int8");
  EXPECT_TRUE(has(unquantised.origin["precision_reason"], "int8 is off by over"));
  EXPECT_EQ(unquantised.layers[0].values[1][0].item<double>(), 1);
}

TEST(Pass, RunsEachImageOnceAndKeepsRowsWithTheirNamesInMemoryOrOnDisk) {
  for (const int64_t budget : {0, 1 << 20}) {
    const Passthrough model(0);
    const Features features =
        run_pass(model, Ramp(), {.layers = pooled_layers(model.info(), {}), .memory_budget = budget},
                 {.precision = "fp32"}, {.threads = 3});
    EXPECT_EQ(model.images, 34);
    EXPECT_EQ(features.catalog.skipped.size(), 6);
    ASSERT_EQ(features.catalog.size(), 34);
    for (int64_t row = 0; row < 34; ++row) {
      const int index = std::stoi(features.catalog.names[row]);
      EXPECT_EQ(features.layers[0].values[row][0].item<int>(), index);
      EXPECT_EQ(features.catalog.labels[row], index % 2);
    }
  }
}

TEST(Pass, SaysHowLargeItsFeaturesWillBeBeforeItRunsAnImage) {
  const Passthrough model(0);
  std::string first;
  const auto show = [&](const ProgressState& state) {
    if (first.empty() && model.images == 0) first = state.task;
  };
  const Features features =
      run_pass(model, Ramp(), {pooled_layers(model.info(), {})}, {.precision = "fp32"}, {.progress = show});
  int64_t width = 0;
  for (const LayerFeatures& layer : features.layers) width += layer.values.size(1);
  EXPECT_TRUE(has(first, byte_size(40.0 * 4 * static_cast<double>(width)) + " of features"));
}

TEST(Pass, AutoTakesBf16OnlyIfItAgrees) {
  const auto precision = [](double distortion) {
    const Passthrough model(distortion);
    return run_pass(model, Ramp(), {pooled_layers(model.info(), {})}, {}, {}).origin["precision"];
  };
  EXPECT_EQ(precision(0.01), ops::has_fast_bf16() ? "bf16" : "fp32");
  EXPECT_EQ(precision(0.5), "fp32");
  EXPECT_EQ(precision(NAN), "fp32");
}

TEST(Pass, CloseCallsAreSettledAsInFp32) {
  const Features features = run_pass(Passthrough(0.02), Ramp(), {.logits = true, .settle_close_calls = true}, {}, {});
  for (int64_t row = 0; row < features.catalog.size(); ++row) {
    EXPECT_EQ(features.logits[row].argmax().item<int>(), std::stoi(features.catalog.names[row]) > 20 ? 0 : 1);
  }
}

}  // namespace
}  // namespace unseen
