#include "unseen/data/derived.h"

#include <mutex>

#include "unseen/core/digest.h"

namespace unseen {
namespace {

class Derived final : public Dataset {
 public:
  Derived(Catalog catalog, SharedData base, Indices rows, std::string key = "",
          std::function<void(Sample&)> change = {})
      : Dataset(std::move(catalog)),
        base_(std::move(base)),
        rows_(std::move(rows)),
        key_(std::move(key)),
        change_(std::move(change)) {}

  Sample load(int64_t index) const override { return finished(base_->load(rows_[index]), index); }

  std::optional<Sample> load_unless(int64_t index, const IsKnown& is_known) const override {
    std::optional<Sample> sample = base_->load_unless(rows_[index], [&](int64_t, const std::string& digest) {
      return is_known(index, change_ ? sha256(digest + key_ + '\n' + catalog().names[index]) : digest);
    });
    return sample ? std::optional(finished(std::move(*sample), index)) : std::nullopt;
  }

 private:
  Sample finished(Sample sample, int64_t index) const {
    sample.index = index;
    if (!change_) return sample;
    sample.depth = at::Tensor();
    change_(sample);
    return sample;
  }

  SharedData base_;
  Indices rows_;
  std::string key_;
  std::function<void(Sample&)> change_;
};

class Held final : public Dataset {
 public:
  Held(SharedData base, const Recipe& recipe, bool (*stays)(Size))
      : Dataset(base->catalog()), base_(std::move(base)), recipe_(recipe), stays_(stays), slots_(catalog().size()) {}

  Sample load(int64_t index) const override {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): no sample is known.
    return *load_unless(index, [](int64_t, const std::string&) { return false; });
  }

  std::optional<Sample> load_unless(int64_t index, const IsKnown& is_known) const override {
    Slot& slot = slots_[index];
    const std::scoped_lock lock(slot.mutex);
    if (!slot.digest.empty() && is_known(index, slot.digest)) return std::nullopt;
    if (slot.sample) return slot.sample;
    std::optional<Sample> sample = base_->load_unless(
        index, [&](int64_t, const std::string& digest) { return is_known(index, slot.digest = digest); });
    if (!sample) return std::nullopt;
    if (recipe_.takes_depth) return sample;
    sample->depth = at::Tensor();
    at::Tensor& image = sample->tensors.at("image");
    if (catalog().holds_clouds) {
      if (!std::exchange(sample->is_framed, true)) image = recipe_.frame(image).clone();
    } else if (!stays_(size_of(image))) {
      image = framed_images()[index].copy_(sample->is_framed ? image : recipe_.frame(image));
      sample->is_framed = true;
    }
    return slot.sample = sample;
  }

 private:
  struct Slot {
    std::mutex mutex;
    std::string digest;
    std::optional<Sample> sample;
  };

  const at::Tensor& framed_images() const {
    const std::scoped_lock lock(mutex_);
    const auto [height, width] = recipe_.input;
    const int64_t count = catalog().size();
    try {
      if (!framed_.defined())
        framed_ = mapped_tensor(allocate_bytes(count * height * width * 3), 0, {count, height, width, 3}, at::kByte);
    } catch (const Error& error) {  // It must not pass for a fault of one image.
      throw fs::filesystem_error(error.what(), fs::temp_directory_path(),
                                 make_error_code(std::errc::no_space_on_device));
    }
    return framed_;
  }

  SharedData base_;
  Recipe recipe_;
  bool (*stays_)(Size);
  mutable std::vector<Slot> slots_;
  mutable std::mutex mutex_;
  mutable at::Tensor framed_;
};

}  // namespace

std::unique_ptr<Dataset> subset(const SharedData& whole, Indices rows) {
  Catalog catalog = whole->catalog().subset(rows);
  catalog.skipped.clear();
  return std::make_unique<Derived>(std::move(catalog), whole, std::move(rows));
}

SharedData recatalogued(const SharedData& whole, Indices rows, Catalog catalog) {
  return std::make_shared<Derived>(std::move(catalog), whole, std::move(rows));
}

SharedData changed(const SharedData& base, const std::string& key, std::function<void(Sample&)> change) {
  return std::make_shared<Derived>(base->catalog(), base, first_indices(base->catalog().size()), key,
                                   std::move(change));
}

SharedData held(const SharedData& base, const Recipe& recipe, bool (*stays)(Size)) {
  return std::make_shared<Held>(base, recipe, stays);
}

}  // namespace unseen
