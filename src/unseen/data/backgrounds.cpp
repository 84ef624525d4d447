#include "unseen/data/backgrounds.h"

#include <ATen/ops/where.h>

#include <map>
#include <regex>

#include "unseen/core/format.h"
#include "unseen/core/random.h"
#include "unseen/formats/image.h"

namespace unseen {
namespace {

struct Box {
  int64_t top = 0;
  int64_t left = 0;
  Size size;

  at::Tensor of(const at::Tensor& pixels) const {
    return pixels.narrow(0, top, size.height).narrow(1, left, size.width);
  }
};

/// What is known of one image's foreground.
struct Foreground {
  fs::path mask;
  Box box;
  Box spare;  ///< The largest strip of the image beside the box; empty if it is too thin to tile with.
  std::optional<Skipped> fault;
};

/// A path's parts from the file's name back, without the extension or a "_mask" before it.
Strings key_of(const fs::path& path) {
  static const std::regex ending("[_-]mask$", std::regex::icase);
  Strings parts = {std::regex_replace(path.stem().string(), ending, "")};
  for (fs::path rest = path.parent_path(); rest.has_filename(); rest = rest.parent_path())
    parts.push_back(rest.filename());
  return parts;
}

/// For each image, the mask whose path ends as its own does, if the longest such ending is theirs alone.
std::vector<fs::path> find_masks(const Strings& images, const fs::path& folder) {
  if (!fs::is_directory(folder))
    throw Error(folder, "there is no such folder", "give --masks a folder that is laid out as DATA is");
  std::map<Strings, std::vector<fs::path>> masks;
  std::map<Strings, int64_t> users;
  const auto for_endings = [](const fs::path& path, const auto& visit) {
    for (Strings key = key_of(path); !key.empty(); key.pop_back()) visit(key);
  };
  for (const fs::directory_entry& item : fs::recursive_directory_iterator(folder)) {
    const std::string name = item.path().filename();
    if (!has_image_extension(name) || name.starts_with('.')) continue;
    for_endings(item.path().lexically_relative(folder), [&](const Strings& key) { masks[key].push_back(item.path()); });
  }
  for (const std::string& image : images) for_endings(image, [&](const Strings& key) { ++users[key]; });
  std::vector<fs::path> found(images.size());
  for (size_t i = 0; i < images.size(); ++i) {
    for_endings(images[i], [&](const Strings& key) {
      const auto match = masks.find(key);
      if (match == masks.end() || match->second.size() > 1 || users[key] > 1 || !found[i].empty()) return;
      // One path must end with the whole of the other: dog/1.png is no mask for cat/1.jpg.
      if (key == key_of(images[i]) || key == key_of(match->second.front().lexically_relative(folder)))
        found[i] = match->second.front();
    });
  }
  return found;
}

/// True on the foreground: [height, width, 1].
at::Tensor read_mask(const fs::path& file, bool upright) {
  const at::Tensor levels = read_image(file, upright).decode().pixels.amax(2, /*keepdim=*/true);
  return levels > levels.max().item<int>() / 2;
}

Foreground locate(const fs::path& file, bool upright) {
  if (file.empty()) throw Error("", "no one mask has its name", "give it a mask at the same path under --masks");
  const at::Tensor mask = read_mask(file, upright);
  if (!mask.any().item<bool>() || mask.all().item<bool>())
    throw Error(file, "its mask is the same all over", "make the foreground white and the rest black, not transparent");
  const std::vector<int64_t> rows = to_vector<int64_t>(mask.any(1).nonzero().select(1, 0));
  const std::vector<int64_t> columns = to_vector<int64_t>(mask.any(0).nonzero().select(1, 0));
  const int64_t bottom = rows.back() + 1;
  const int64_t right = columns.back() + 1;
  const auto [height, width] = size_of(mask);
  const std::array<Box, 4> strips = {{{0, 0, {rows.front(), width}},
                                      {bottom, 0, {height - bottom, width}},
                                      {0, 0, {height, columns.front()}},
                                      {0, right, {height, width - right}}}};
  const Box spare = std::ranges::max(strips, {}, [](const Box& strip) { return strip.size.area(); });
  constexpr int64_t thinnest = 20;
  return {file,
          {rows.front(), columns.front(), {bottom - rows.front(), right - columns.front()}},
          spare.size.area() * thinnest >= height * width ? spare : Box()};
}

class Pasted final : public Dataset {
 public:
  /// Row i shows the foreground of `rows[i]` over the background of `donors[i]`, or over black if there are none.
  Pasted(Catalog catalog, SharedData data, std::vector<Foreground> foregrounds, bool upright, Indices rows,
         Indices donors)
      : Dataset(std::move(catalog)),
        data_(std::move(data)),
        foregrounds_(std::move(foregrounds)),
        upright_(upright),
        rows_(std::move(rows)),
        donors_(std::move(donors)) {}

  Sample load(int64_t index) const override {
    Sample sample = data_->load(rows_[index]);
    sample.index = index;
    at::Tensor& image = sample.tensors.at("image");
    const at::Tensor mask = read_mask(foregrounds_[rows_[index]].mask, upright_);
    image = donors_.empty()
                ? image * mask
                : at::where(mask, image, resize(background_of(donors_[index]), size_of(image), Filter::bilinear));
    return sample;
  }

 private:
  /// The image with its foreground's box tiled over.
  at::Tensor background_of(int64_t row) const {
    const Foreground& foreground = foregrounds_[row];
    at::Tensor image = data_->load(row).tensors.at("image").clone();
    const Size times = size_of(image) / foreground.spare.size;
    foreground.box.of(image).copy_(
        foreground.box.of(foreground.spare.of(image).repeat({times.height + 1, times.width + 1, 1})));
    return image;
  }

  SharedData data_;
  std::vector<Foreground> foregrounds_;
  bool upright_;
  Indices rows_;
  Indices donors_;
};

}  // namespace

std::vector<std::pair<std::string, SharedData>> background_sets(const SharedData& data, const fs::path& masks,
                                                                bool upright, const Runtime& runtime) {
  const Catalog& all = data->catalog();
  const std::vector<fs::path> files = find_masks(all.names, masks);
  std::vector<Foreground> foregrounds(all.size());
  Progress progress(runtime.progress, {.task = "Reading the masks", .unit = "image", .total = all.size()});
  runtime.for_each(all.size(), [&](int64_t row) {
    try {
      foregrounds[row] = locate(files[row], upright);
      const Size size = size_of(data->load(row).tensors.at("image"));
      if (const Size own = size_of(read_mask(files[row], upright)); own != size)
        throw Error("", sformat("it is {} x {}, and its mask {} x {}", size.width, size.height, own.width, own.height),
                    "give it a mask of its own size");
    } catch (const Error& error) {
      foregrounds[row] = {.fault = Skipped{all.names[row], error.cause(), error.remedy()}};
    }
    progress.advance();
  });

  std::vector<Indices> givers = all.rows_by_class();
  for (Indices& rows : givers)
    std::erase_if(rows, [&](int64_t row) { return foregrounds[row].spare.size.area() == 0; });
  const Indices giving = indices_where(std::ssize(givers), [&](int64_t label) { return !givers[label].empty(); });
  Indices rows;
  Indices same;
  Indices random_class;
  std::vector<Skipped> skipped;
  for (int64_t row = 0; row < all.size(); ++row) {
    const Indices& classmates = givers[all.labels[row]];
    if (foregrounds[row].fault || std::ssize(classmates) == std::ranges::count(classmates, row)) {
      skipped.push_back(
          foregrounds[row].fault.value_or(Skipped{all.names[row], "no other image of its class has background to spare",
                                                  "add images whose foreground leaves a margin"}));
      continue;
    }
    QuickRandom random(runtime.seed, "background/" + all.names[row]);
    const auto draw = [&](const auto& pool) {
      for (;;) {
        const Indices& among = pool();
        if (const int64_t donor = among[random.below(std::ssize(among))]; donor != row) return donor;
      }
    };
    rows.push_back(row);
    same.push_back(draw([&]() -> const Indices& { return classmates; }));
    random_class.push_back(draw([&]() -> const Indices& { return givers[giving[random.below(std::ssize(giving))]]; }));
  }
  if (rows.empty()) {
    throw Error(masks, sformat("no image can be given another background; {}: {}", skipped[0].name, skipped[0].reason),
                skipped[0].remedy);
  }
  Catalog catalog = all.subset(rows);
  catalog.skipped = std::move(skipped);
  const auto pasted = [&](const Indices& donors) {
    return std::make_shared<Pasted>(catalog, data, foregrounds, upright, rows, donors);
  };
  return {{"only_fg", pasted({})}, {"mixed_same", pasted(same)}, {"mixed_rand", pasted(random_class)}};
}

}  // namespace unseen
