#include "unseen/models/preprocessing.h"

#include <cmath>
#include <map>
#include <regex>

#include "unseen/core/format.h"

namespace unseen {
namespace {

using Colour = std::array<double, 3>;

struct Normalisation {
  Colour mean;
  Colour deviation;
};

constexpr Normalisation halves = {{0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}};
constexpr Normalisation imagenet = {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};
constexpr Normalisation clip_colours = {{0.48145466, 0.4578275, 0.40821073}, {0.26862954, 0.26130258, 0.27577711}};

constexpr int pillow_bilinear = 2;
constexpr int pillow_bicubic = 3;

/// How a processor class reads a `size` that is a single number.
enum class Sizing : uint8_t { square, shorter_side, by_crop_share, always_by_crop_share };

/// What a processor class assumes where its config is silent.
struct Processor {
  Sizing sizing;
  int64_t size;
  bool crops;
  int resample;
  Normalisation normalisation;
};

const std::map<std::string, Processor>& processors() {
  static const std::map<std::string, Processor> known = {
      {"ViT", {Sizing::square, 224, false, pillow_bilinear, halves}},
      {"DeiT", {Sizing::square, 256, true, pillow_bicubic, halves}},
      {"Pvt", {Sizing::square, 224, false, pillow_bicubic, imagenet}},
      {"PoolFormer", {Sizing::always_by_crop_share, 224, true, pillow_bicubic, imagenet}},
      {"Bit", {Sizing::shorter_side, 224, true, pillow_bicubic, clip_colours}},
      {"CLIP", {Sizing::shorter_side, 224, true, pillow_bicubic, clip_colours}},
      {"ConvNext", {Sizing::by_crop_share, 384, false, pillow_bicubic, halves}}};
  return known;
}

Config processor_config(Repository& repository) {
  if (const auto file = repository.find("processor_config.json")) {
    if (const Config all(*file); all.has("image_processor")) return all.section("image_processor");
  }
  if (const auto file = repository.find("preprocessor_config.json")) return Config(*file);
  throw repository.missing("preprocessor_config.json",
                           "save the model's image processor beside it, or give --size, --mean and --std");
}

const Processor& find_processor(const Config& config, const std::string& usual) {
  const std::string key = config.has("image_processor_type") ? "image_processor_type" : "feature_extractor_type";
  const std::regex suffix("(ImageProcessor|FeatureExtractor)(Fast|Pil)?$");
  const auto found = processors().find(std::regex_replace(shortened(config.text(key, usual), 200), suffix, ""));
  if (found != processors().end()) return found->second;

  throw config.unsupported(key, "the supported image processors are " + listed(keys_of(processors())));
}

void read_normalisation(const Config& config, const std::string& prefix, const Normalisation& usual, Recipe& recipe) {
  const auto colour = [&](const std::string& key, const Colour& fallback) {
    if (!config.has(key) || !config.raw(key).is_number()) return config.get(key, fallback);
    const double grey = config.get(key, 0.0);
    return Colour{grey, grey, grey};
  };
  recipe.mean = colour(prefix + "mean", usual.mean);
  recipe.deviation = colour(prefix + "std", usual.deviation);
  if (std::ranges::min(recipe.deviation) <= 0) throw config.unsupported(prefix + "std");
}

/// The side to resize to, so that `share` of it is `side`.
int64_t before_crop(const Config& config, const std::string& key, int64_t side, double usual_share = 0.875) {
  const double share = config.get(key, usual_share);
  if (share < 0.1 || share > 1) throw config.unsupported(key);
  return static_cast<int64_t>(static_cast<double>(side) / share);
}

Filter named_filter(const Config& settings) {
  const std::map<std::string, Filter> filters = {
      {"nearest", Filter::nearest}, {"bilinear", Filter::bilinear}, {"bicubic", Filter::bicubic}};
  const auto filter = filters.find(settings.text("interpolation", "bicubic"));
  if (filter == filters.end()) throw settings.unsupported("interpolation", "use nearest, bilinear or bicubic");
  return filter->second;
}

Recipe checked(const Config& config, const Recipe& recipe) {
  const Size resized = recipe.shorter_side > 0 ? Size{recipe.shorter_side, recipe.shorter_side} : recipe.squash;
  const bool crop_fits =
      resized == Size() || (resized.height >= recipe.input.height && resized.width >= recipe.input.width);
  if (!crop_fits ||
      std::max({resized.height, resized.width, recipe.input.height, recipe.input.width}) > largest_input_side) {
    throw Error(config.file(), sformat("its sizes cannot be used: {}", recipe.describe()),
                sformat("keep the crop within the resized image, and every side at most {}", largest_input_side));
  }
  return recipe;
}

}  // namespace

Recipe transformers_recipe(Repository& repository, const std::string& usual_processor) {
  const Config config = processor_config(repository);
  const Processor& usual = find_processor(config, usual_processor);
  Recipe recipe;

  int64_t shorter = 0;
  if (config.has("size") && config.raw("size").contains("shortest_edge")) {
    if (config.section("size").has("longest_edge")) throw config.unsupported("size");
    shorter = config.section("size").count("shortest_edge", 0);
  } else if (usual.sizing != Sizing::square && (!config.has("size") || config.raw("size").is_number())) {
    shorter = config.count("size", usual.size);
  }
  recipe.input = shorter > 0 ? Size{shorter, shorter} : config.size("size", {usual.size, usual.size});
  recipe.crops = false;
  constexpr int64_t convnext_squashes_from = 384;
  if (config.get("do_resize", true)) {
    if (usual.sizing == Sizing::always_by_crop_share) {
      if (recipe.input.height != recipe.input.width) throw config.unsupported("size", "give a single number");
      recipe.shorter_side = before_crop(config, "crop_pct", recipe.input.height, 0.9);
    } else if (usual.sizing == Sizing::by_crop_share && shorter > 0 && shorter < convnext_squashes_from) {
      recipe.shorter_side = before_crop(config, "crop_pct", shorter);
      recipe.crops = true;
    } else if (usual.sizing != Sizing::by_crop_share && shorter > 0) {
      recipe.shorter_side = shorter;
    } else {
      recipe.squash = recipe.input;
    }
  }
  if (config.get("do_center_crop", usual.crops)) {
    recipe.input = config.size("crop_size", {224, 224});
    recipe.crops = true;
  }
  if (recipe.shorter_side > 0 && !recipe.crops) {
    throw config.unsupported("do_center_crop",
                             "crop, or give `size` a height and a width, so that all inputs are of one size");
  }

  const int resample = config.get("resample", usual.resample);
  if (resample != 0 && resample != pillow_bilinear && resample != pillow_bicubic) {
    throw config.unsupported("resample", "use 0 (nearest), 2 (bilinear) or 3 (bicubic)");
  }
  recipe.filter = resample == 0 ? Filter::nearest : resample == pillow_bilinear ? Filter::bilinear : Filter::bicubic;
  recipe.rescale = config.get("do_rescale", true) ? config.get("rescale_factor", recipe.rescale) : 1;
  if (config.get("do_normalize", true)) read_normalisation(config, "image_", usual.normalisation, recipe);
  return checked(config, recipe);
}

Recipe open_clip_recipe(const Config& config) {
  const Config settings = config.section("preprocess_cfg");
  const Size input = config.section("model_cfg").section("vision_cfg").size("image_size", {224, 224});
  Recipe recipe = {.filter = named_filter(settings), .input = input, .rounds_crop = true};
  const std::string mode = settings.text("resize_mode", "shortest");
  if (mode == "squash") {
    recipe.squash = input;
  } else if (mode == "shortest" && input.height == input.width) {
    recipe.shorter_side = input.height;
  } else {
    throw settings.unsupported("resize_mode", "use 'squash', or 'shortest' with a square input");
  }
  read_normalisation(settings, "", clip_colours, recipe);
  return checked(settings, recipe);
}

Recipe timm_recipe(const Config& config, bool test_size) {
  const Config settings = config.has("pretrained_cfg") ? config.section("pretrained_cfg") : config;
  const auto key = [&](const std::string& name) {
    return test_size && settings.has("test_" + name) ? "test_" + name : name;
  };
  const Indices shape = settings.counts(key("input_size"), {3, 224, 224});
  if (shape.size() != 3 || shape[0] != 3) throw settings.unsupported(key("input_size"), "use a model that takes RGB");
  Recipe recipe = {.input = {shape[1], shape[2]}, .rounds_crop = true};

  const Size resized = {before_crop(settings, key("crop_pct"), shape[1]),
                        before_crop(settings, key("crop_pct"), shape[2])};
  const std::string mode = settings.text("crop_mode", "center");
  if (mode == "squash") {
    recipe.squash = resized;
  } else if (mode == "center" && shape[1] == shape[2]) {
    recipe.shorter_side = resized.height;
  } else {
    throw settings.unsupported("crop_mode", "use 'squash', or 'center' with a square input");
  }
  recipe.filter = named_filter(settings);
  read_normalisation(settings, "", imagenet, recipe);
  return checked(settings, recipe);
}

}  // namespace unseen
