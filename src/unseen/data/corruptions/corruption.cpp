#include "unseen/core/format.h"
#include "unseen/data/corruptions/kinds.h"
#include "unseen/formats/image.h"

namespace unseen {

const std::vector<Corruption>& corruptions() {
  using namespace corrupt;
  static const std::vector<Corruption> all = {{"gaussian_noise", "noise", 0.886428, gaussian_noise},
                                              {"shot_noise", "noise", 0.894468, shot_noise},
                                              {"impulse_noise", "noise", 0.922640, impulse_noise},
                                              {"defocus_blur", "blur", 0.819880, defocus_blur},
                                              {"glass_blur", "blur", 0.826268, glass_blur},
                                              {"motion_blur", "blur", 0.785948, motion_blur},
                                              {"zoom_blur", "blur", 0.798360, zoom_blur},
                                              {"snow", "weather", 0.866816, snow},
                                              {"frost", "weather", 0.826572, frost},
                                              {"fog", "weather", 0.819324, fog},
                                              // NOLINTNEXTLINE(modernize-use-std-numbers): a measurement.
                                              {"brightness", "weather", 0.564592, brightness},
                                              {"contrast", "digital", 0.853204, contrast},
                                              {"elastic_transform", "digital", 0.646056, elastic_transform},
                                              {"pixelate", "digital", 0.717840, pixelate},
                                              {"jpeg_compression", "digital", 0.606500, jpeg_compression},
                                              {"speckle_noise", "extra", 0.845388, speckle_noise},
                                              {"gaussian_blur", "extra", 0.787108, gaussian_blur},
                                              {"spatter", "extra", 0.717512, spatter},
                                              {"saturate", "extra", 0.658248, saturate},
                                              {"scale", "move", 0.094, scale, true},
                                              {"jitter", "move", 0.316, jitter, true},
                                              {"rotate", "move", 0.215, rotate, true},
                                              {"dropout_global", "drop", 0.248, dropout_global, true},
                                              {"dropout_local", "drop", 0.207, dropout_local, true},
                                              {"add_global", "add", 0.295, add_global, true},
                                              {"add_local", "add", 0.275, add_local, true}};
  return all;
}

const Corruption* find_corruption(const std::string& name) {
  const auto match = std::ranges::find(corruptions(), replaced(folded(name), " ", "_"), &Corruption::name);
  return match == corruptions().end() ? nullptr : &*match;
}

at::Tensor Condition::apply(const at::Tensor& pixels, uint64_t seed, const std::string& image_name) const {
  constexpr int64_t most_pixels = 50'000'000;
  const Size size = corruption->is_for_clouds ? Size() : size_of(pixels);
  if (size.area() > most_pixels) {
    throw Error("",
                sformat("it is {} x {}, and at most {} pixels can be corrupted", size.width, size.height,
                        with_commas(most_pixels)),
                "shrink it with --size");
  }
  Dose dose = {severity, is_tiny(size), QuickRandom(seed, name() + "/" + image_name)};
  return corruption->apply(pixels.contiguous(), dose);
}

void CorruptionOptions::describe(Fields& fields) {
  Strings choices = {"all", "benchmark"};
  for (const Corruption& corruption : corruptions()) {
    if (!contains(choices, corruption.group)) choices.push_back(corruption.group);
  }
  for (const Corruption& corruption : corruptions()) choices.push_back(corruption.name);
  fields
      .add("corruptions", &names,
           "Names that `unseen list` gives, or their groups; 'benchmark' for ImageNet-C's 15, or 'all' for 19; either "
           "for ModelNet-C's 7")
      .one_of(choices)
      .shown_as("a,b");
  fields.add("severities", &severities, "From 1 to 5; by default all")
      .one_of({"1", "2", "3", "4", "5"})
      .shown_as("N,N");
  fields.add("no_jpeg", &no_jpeg, "Leave out the JPEG step, of quality 85, that ImageNet-C has after each corruption");
}

std::vector<Condition> CorruptionOptions::conditions(bool of_clouds) const {
  if (of_clouds && no_jpeg) throw Error("--no-jpeg", "point clouds have no such step", "leave it out");
  std::vector<Condition> chosen;
  for (const Corruption& corruption : corruptions()) {
    const bool is_named = contains(names, corruption.name) || contains(names, corruption.group);
    if (corruption.is_for_clouds != of_clouds) {
      if (!is_named) continue;
      throw Error("--corruptions", sformat("{} is for {}", corruption.name, of_clouds ? "pictures" : "point clouds"),
                  "give 'all', or others from `unseen list`");
    }
    const bool is_wanted = is_named || contains(names, "all") ||
                           (corruption.is_benchmark() && (names.empty() || contains(names, "benchmark")));
    for (int64_t severity = 1; is_wanted && severity <= unseen::severities; ++severity) {
      if (severities.empty() || contains(severities, std::to_string(severity)))
        chosen.push_back({&corruption, severity});
    }
  }
  return chosen;
}

at::Tensor CorruptionOptions::corrupted(const at::Tensor& sample, const Condition& condition, uint64_t seed,
                                        const std::string& name) const {
  const at::Tensor result = condition.apply(sample, seed, name);
  return !condition.corruption->is_for_clouds && takes_jpeg(size_of(result)) ? through_jpeg(result) : result;
}

at::Tensor benchmark_view(const at::Tensor& pixels) {
  const Recipe recipe = {.shorter_side = 256, .input = {imagenet_side, imagenet_side}, .rounds_crop = true};
  return std::min(pixels.size(0), pixels.size(1)) > recipe.shorter_side ? recipe.frame(pixels) : pixels;
}

at::Tensor through_jpeg(const at::Tensor& pixels, int quality) {
  return StoredImage{.bytes = encode_jpeg(pixels, quality)}.decode().pixels;
}

}  // namespace unseen
