#include <atomic>
#include <mutex>

#include "unseen/commands/command.h"
#include "unseen/commands/corrupt/writers.h"
#include "unseen/core/format.h"
#include "unseen/core/interrupt.h"
#include "unseen/data/corruptions/corruption.h"
#include "unseen/data/derived.h"
#include "unseen/data/image_names.h"

namespace unseen {
namespace {

void require_folder_names(const Catalog& catalog) {
  for (const std::string& name : catalog.classes) {
    if (name.starts_with('.') || contains(name, '/'))
      throw Error(catalog.source, sformat("the class '{}' cannot be the name of a folder", name),
                  "rename it with --class-map");
  }
}

class CorruptCommand final : public Command {
 public:
  void describe(Fields& fields) override {
    fields
        .add("data", &inputs_.data, "A folder of classes or of splits, a CSV list, or arrays (IDX, NumPy, CIFAR, HDF5)")
        .positional()
        .required();
    fields.add("out", &out_, "Folder for <corruption>/<severity>/<class>/, or for HDF5 files of clouds")
        .shown_as("DIR")
        .required();
    corruption_.describe(fields);
    fields
        .add("size", &size_,
             "224 resizes to 224 x 224; 256,224 resizes, then crops, as is done by default to a larger image; or "
             "'none'. For clouds, their points")
        .shown_as("N[,N]");
    inputs_.data_options.describe(fields);
    fields.add("strict", &strict_, "Fail on an image that cannot be used, rather than skip it");
  }

  Result run(Context& context) const override {
    Inputs unselected = inputs_;
    unselected.data_options.selection = {};
    const SharedData whole = context.dataset(unselected);
    const Indices rows = inputs_.data_options.selection.rows(whole->catalog(), context.runtime.seed);
    const SharedData data = rows_of(whole, rows);
    check(data->catalog());
    const std::vector<Condition> conditions = corruption_.conditions(data->catalog().holds_clouds);
    Result result = data->catalog().holds_clouds
                        ? corrupt::write_clouds(*data, cloud_recipe(), conditions, out_, strict_, context.runtime)
                        : write_images(*data, gathered(plain_names(whole->catalog()), rows), conditions, context);
    result.run.erase("cached");
    result.values["folder"] = out_;
    for (const Condition& condition : conditions) result.values["sets"].push_back(condition.name());
    return result;
  }

 private:
  Result write_images(const Dataset& data, const Strings& names, const std::vector<Condition>& conditions,
                      const Context& context) const {
    const Framing framing = chosen_framing();
    const Catalog& catalog = data.catalog();
    const Ranks& ranks = context.runtime.ranks;
    catalog.require_same_in(ranks);
    const Ranks::Share share = ranks.share(catalog.size());
    std::vector<Skipped> faults(share.count);
    std::map<std::string, int64_t> ways;
    std::atomic<int64_t> resized = 0;
    std::mutex mutex;
    Progress progress(context.runtime.progress, {.task = "Corrupting", .unit = "image", .total = share.count});
    context.runtime.for_each(share.count, [&](int64_t i) {
      const int64_t row = share.first + i;
      const std::string label = catalog.classes.empty() ? "" : catalog.classes[catalog.labels[row]];
      at::Tensor image;
      for (const Condition& condition : conditions) {
        check_interrupt();
        at::Tensor corrupted;
        try {
          if (!image.defined()) {
            const Sample sample = data.load(row);
            image = framing(sample).contiguous();
            if (image.sizes() != sample.tensors.at("image").sizes()) ++resized;
          }
          corrupted = condition.apply(image, context.runtime.seed, catalog.names[row]);
        } catch (const Error& error) {
          faults[i] = {catalog.names[row], error.cause(), error.remedy()};
          if (strict_) throw faults[i].refusal();
          return progress.advance();
        }
        const bool as_jpeg = corruption_.takes_jpeg(size_of(image));
        corrupt::write_once(fs::path(out_) / condition.name() / label / (names[row] + (as_jpeg ? ".jpg" : ".png")),
                            as_jpeg ? encode_jpeg(corrupted) : encode_png(corrupted));
      }
      progress.advance();
      const std::scoped_lock lock(mutex);
      ++ways[sformat("{}'s strengths, as {}", is_tiny(size_of(image)) ? "CIFAR-C" : "ImageNet-C",
                     corruption_.takes_jpeg(size_of(image)) ? "JPEG of quality 85" : "PNG")];
    });

    std::erase_if(faults, [](const Skipped& fault) { return fault.name.empty(); });
    Indices written;
    Features done = {.catalog = catalog.without(skipped_by_all(faults, ranks), written)};
    done.origin = {{"data", catalog.source}, {"split", catalog.split}};
    for (const Json& part : ranks.gather({{"ways", std::exchange(ways, {})}, {"resized", resized.exchange(0)}})) {
      for (const auto& [way, count] : part["ways"].items()) ways[way] += count.get<int64_t>();
      resized += part["resized"].get<int64_t>();
    }
    Result result = describe_features(done);
    if (size_.empty() && resized > 0)
      result.notes.push_back(sformat("{} first resized to 256 and cropped to 224 x 224; --size none keeps them whole.",
                                     counted(resized, "large image")));
    for (const auto& [way, count] : ways)
      result.notes.push_back(sformat("{} corrupted with {}.", counted(count, "image"), way));
    const int64_t files = done.catalog.size() * std::ssize(conditions);
    result.values["files"] = files;
    result.verdict =
        sformat("{} in {} are in {}.", counted(files, "file"), counted(std::ssize(conditions), "set"), out_);
    return result;
  }

  Recipe cloud_recipe() const {
    Recipe recipe = {.input = {1024, 1}, .fewest_points = 1};
    if (!size_.empty()) recipe.set_size(size_);
    return recipe;
  }

  Framing chosen_framing() const {
    if (size_.empty()) return [](const Sample& sample) { return benchmark_view(sample.tensors.at("image")); };
    if (size_.size() == 1 && folded(size_[0]) == "none")
      return [](const Sample& sample) { return sample.tensors.at("image"); };
    Recipe recipe = {.rounds_crop = true};
    recipe.set_size(size_);
    return [recipe](const Sample& sample) { return recipe.frame(sample.tensors.at("image")); };
  }

  void check(const Catalog& catalog) const {
    require_nothing_skipped(catalog, {.strict = strict_});
    if (!catalog.holds_clouds) require_folder_names(catalog);
    require_writable(fs::path(out_) / "image");
    if (catalog.inputs)
      throw Error(catalog.source, "its images are normalised tensors, which cannot be corrupted",
                  "give the images themselves, with no transform");
    const fs::path within =
        fs::weakly_canonical(fs::absolute(out_)).lexically_relative(fs::weakly_canonical(fs::absolute(catalog.source)));
    if (fs::is_directory(catalog.source) && *within.begin() != "..")
      throw Error(out_, "it is inside DATA, where the copies would pass for clean images", "choose another --out");
  }

  Inputs inputs_;
  CorruptionOptions corruption_;
  std::string out_;
  Strings size_;
  bool strict_ = false;
};

}  // namespace

CommandInfo corrupt_command() {
  return {.name = "corrupt",
          .summary = "Write corrupted copies of images or clouds, as ImageNet-C or ModelNet-C",
          .example = "unseen corrupt photos/ --out photos-c/ --corruptions all --severities 1,5",
          .needs = Needs::threads,
          .make = make_command<CorruptCommand>};
}

}  // namespace unseen
