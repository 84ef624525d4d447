#include "unseen/features/precision_check.h"

#include <ATen/ops/cat.h>

#include "unseen/core/format.h"
#include "unseen/data/batch.h"

namespace unseen {
namespace {

using ops::Precision;

constexpr int64_t images_checked = 4;
constexpr int64_t fewest_worth_checking = 16;

// Scores depend on the differences between images, so the error is measured against those. Measured against the
// features themselves, it would hide behind whatever all images share. Errors add in squares: this
// much adds 4% to the squared distance between two images.
constexpr double largest_error = 0.2;

std::vector<at::Tensor> sample_images(const Dataset& data, const Recipe& recipe) {
  const int64_t count = data.catalog().size();
  std::vector<at::Tensor> images;
  for (int64_t attempt = 0; attempt < fewest_worth_checking && std::ssize(images) < images_checked; ++attempt) {
    const int64_t row = attempt % images_checked * count / images_checked + attempt / images_checked;
    const Batch batch = load_batch(data, std::array{row}, recipe, /*strict=*/false);
    if (!batch.rows.empty()) images.push_back(batch.tensors.at("image"));
  }
  return images;
}

/// One [images, width] tensor per output.
std::vector<at::Tensor> outputs_at(Precision precision, const Extractor& extract, const std::vector<at::Tensor>& images,
                                   const Runtime& runtime) {
  std::vector columns(extract.outputs.size(), std::vector<at::Tensor>(images.size()));
  runtime.for_each(std::ssize(images), [&](int64_t image) {
    for (size_t output = 0; const at::Tensor& vector : extract(images[image], precision))
      columns[output++][image] = vector;
  });
  std::vector<at::Tensor> outputs(columns.size());
  std::ranges::transform(columns, outputs.begin(), [](const auto& rows) { return at::cat(rows).to(at::kDouble); });
  return outputs;
}

}  // namespace

PrecisionChoice choose_precision(const std::string& asked, const Extractor& extract, const Dataset& data,
                                 const Runtime& runtime) {
  if (asked == "fp32") return {Precision::fp32, "as asked"};
  if (extract.model->info().device.is_cpu() && !ops::has_fast_bf16()) {
    if (asked == "bf16") throw Error("--precision bf16", "this CPU has no bf16 instructions", "use auto or fp32");
    return {Precision::fp32, "this CPU has no bf16 instructions"};
  }
  if (asked == "bf16") return {Precision::bf16, "as asked, unchecked"};
  std::vector<at::Tensor> images;
  if (data.catalog().size() >= fewest_worth_checking) {
    runtime.for_each(1, [&](int64_t) { images = sample_images(data, extract.model->info().recipe); });
  }
  if (std::ssize(images) < images_checked) return {Precision::fp32, "too few images for bf16 to pay"};

  const std::vector<at::Tensor> exact = outputs_at(Precision::fp32, extract, images, runtime);
  const std::vector<at::Tensor> fast = outputs_at(Precision::bf16, extract, images, runtime);
  const auto spread = [](const at::Tensor& x) { return (x - x.mean(0)).norm().item<double>(); };
  double worst = 0;
  double logit_error = 0;
  for (size_t i = 0; i < exact.size(); ++i) {
    if (fast[i].equal(exact[i])) continue;
    const double error = spread(fast[i] - exact[i]) / spread(exact[i]);
    if (std::isnan(error) || error > largest_error) {
      return {Precision::fp32, sformat("bf16 is off by over {} of the differences between images at {}",
                                       percent(largest_error, 0), extract.outputs[i].info().name)};
    }
    worst = std::max(worst, error);
    if (extract.outputs[i].info().name == logits_name) logit_error = (fast[i] - exact[i]).abs().max().item<double>();
  }
  return {Precision::bf16,
          sformat("on {} images, every layer is within {} of fp32, relative to the differences between them",
                  images_checked, percent(worst)),
          logit_error};
}

}  // namespace unseen
