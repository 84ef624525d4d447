#include "unseen/features/precision_check.h"

#include <ATen/ops/cat.h>

#include "unseen/core/format.h"
#include "unseen/features/sweep.h"

namespace unseen {
namespace {

using ops::Precision;

constexpr int64_t images_checked = 4;
constexpr int64_t fewest_worth_checking = 16;

// Scores depend on the differences between images, so the error is measured against those. Measured against the
// features themselves, it would hide behind whatever all images share. Errors add in squares: this
// much adds 4% to the squared distance between two images.
constexpr double largest_error = 0.2;

/// For each row that could be read, one [1, width] tensor per output.
using Outputs = std::map<int64_t, std::vector<at::Tensor>>;

void add_outputs(const Sweep& sweep, const Indices& rows, Precision precision, Outputs& outputs) {
  std::mutex mutex;
  sweep(rows, precision, [&](const Indices& one, const std::vector<at::Tensor>& vectors) {
    const std::scoped_lock lock(mutex);
    outputs[one.front()] = vectors;
  });
}

/// Of images that are spread over the data. The next image stands in for one that cannot be read.
Outputs sample_outputs(const Sweep& sweep) {
  const int64_t count = sweep.data.catalog().size();
  Outputs outputs;
  if (count < fewest_worth_checking) return outputs;
  for (int64_t attempt = 0; attempt < fewest_worth_checking && std::ssize(outputs) < images_checked;) {
    Indices rows;
    for (; attempt < fewest_worth_checking && std::ssize(outputs) + std::ssize(rows) < images_checked; ++attempt)
      rows.push_back(attempt % images_checked * count / images_checked + attempt / images_checked);
    add_outputs(sweep, rows, Precision::fp32, outputs);
  }
  return outputs;
}

/// One output of every row, as [images, width].
at::Tensor column(const Outputs& outputs, size_t output) {
  std::vector<at::Tensor> rows;
  for (const auto& [row, vectors] : outputs) rows.push_back(vectors[output]);
  return at::cat(rows).to(at::kDouble);
}

}  // namespace

PrecisionChoice choose_precision(const std::string& asked, const Extractor& extract, const Dataset& data,
                                 const Runtime& runtime, FeatureCache* cache) {
  if (asked != "bf16" && !extract.model->info().own_precision.empty()) return {Precision::fp32, "the module's own"};
  if (asked == "fp32") return {Precision::fp32, "as asked"};
  if (extract.model->info().device.is_cpu() && !ops::has_fast_bf16()) {
    if (asked == "bf16") throw Error("--precision bf16", "this CPU has no bf16 instructions", "use auto or fp32");
    return {Precision::fp32, "this CPU has no bf16 instructions"};
  }
  if (asked == "bf16") return {Precision::bf16, "as asked, unchecked"};
  const Sweep sweep = {.extract = extract, .data = data, .runtime = runtime, .cache = cache, .is_check = true};
  const Outputs in_fp32 = sample_outputs(sweep);
  Outputs in_bf16;
  Indices rows;
  for (const auto& [row, vectors] : in_fp32) rows.push_back(row);
  if (std::ssize(rows) == images_checked) add_outputs(sweep, rows, Precision::bf16, in_bf16);
  if (std::ssize(in_bf16) < images_checked) return {Precision::fp32, "too few images for bf16 to pay"};

  const auto spread = [](const at::Tensor& x) { return (x - x.mean(0)).norm().item<double>(); };
  double worst = 0;
  double logit_error = 0;
  for (size_t i = 0; i < extract.outputs.size(); ++i) {
    const at::Tensor exact = column(in_fp32, i);
    const at::Tensor fast = column(in_bf16, i);
    if (fast.equal(exact)) continue;
    const double error = spread(fast - exact) / spread(exact);
    if (std::isnan(error) || error > largest_error) {
      return {Precision::fp32, sformat("bf16 is off by over {} of the differences between images at {}",
                                       percent(largest_error, 0), extract.outputs[i].info().name)};
    }
    worst = std::max(worst, error);
    if (extract.outputs[i].info().name == logits_name) logit_error = (fast - exact).abs().max().item<double>();
  }
  return {Precision::bf16,
          sformat("on {} images, every layer is within {} of fp32, relative to the differences between them",
                  images_checked, percent(worst)),
          logit_error};
}

}  // namespace unseen
