#include "unseen/commands/multimodal/scoring.h"

#include "unseen/core/format.h"
#include "unseen/metrics/segmentation.h"

namespace unseen::multimodal {

at::Tensor predict(const Network& network, const Frame& frame, Kind image, ops::Precision precision) {
  const c10::NoGradGuard inference;
  const ops::PrecisionScope scope(precision);
  const Size size = size_of(frame);
  const Window window = Window::around(size);
  Frame alone;
  alone[image] = frame[image];
  const ImageEncoder& encoder = network.encoder(image);
  const at::Tensor pixels = seen_through(window, alone, network.input_side())[image].unsqueeze(0);
  const at::Tensor logits =
      network.parse(encoder.features(encoder(encoder.backbone().info().recipe.normalise(pixels))));
  const at::Tensor parts = logits[0].permute({1, 2, 0}).argmax(2, /*keepdim=*/true).to(at::kCPU, at::kByte);
  return resize(parts, {window.side, window.side}, Filter::nearest)
      .narrow(0, -window.top, size.height)
      .narrow(1, -window.left, size.width);
}

at::Tensor confusion_on(const Plan& plan, const Network& network, Kind image, ops::Precision precision,
                        const Runtime& runtime) {
  const Indices rows = plan.with(plan.test, image);
  const int64_t parts = std::ssize(plan.frames.parts);
  const at::Tensor total = at::empty({parts, parts}, at::kLong).zero_();
  const Ranks::Share own = runtime.ranks.share(std::ssize(rows));
  Progress progress(runtime.progress,
                    {.task = sformat("Testing on {}", kind_names[image]), .unit = "frame", .total = own.count});
  std::mutex mutex;
  runtime.for_each(own.count, [&](int64_t i) {
    const Frame frame = plan.read(rows[own.first + i], Kinds().set(image).set(mask));
    const at::Tensor confusion = pixel_confusion(frame[mask], predict(network, frame, image, precision), parts);
    progress.advance();
    const std::scoped_lock lock(mutex);
    total.add_(confusion);
  });
  runtime.ranks.sum({total});
  return total;
}

}  // namespace unseen::multimodal
