#include <map>
#include <set>

#include "unseen/core/format.h"
#include "unseen/core/interrupt.h"
#include "unseen/data/listing.h"
#include "unseen/formats/shape.h"

namespace unseen {
namespace {

/// The image files under a folder, or else its meshes and clouds, as paths relative to it.
struct Tree {
  Strings images;
  std::vector<Strings> folders;  ///< Those one and two levels down, whether or not they hold images.
  std::map<std::string, int64_t> others_by_extension;

  explicit Tree(const fs::path& root) {
    walk(root, {});
    // Meshes come with textures, and images with arrays of all kinds.
    const auto is_array = [](const fs::path& name) { return folded(name.extension().string()) == ".npy"; };
    std::set<fs::path> objects;  // One may be kept in several formats.
    for (fs::path name : shapes_) {
      if (!is_array(name)) objects.insert(name.replace_extension());
    }
    if (!objects.empty())
      std::erase_if(shapes_, [&](const std::string& name) { return is_array(name) && !contains(name, '/'); });
    if (images.empty() || objects.size() > images.size()) std::swap(images, shapes_);
    std::ranges::for_each(shapes_, [this](const std::string& name) { ignore(name); });
  }

 private:
  void ignore(const fs::path& name) {
    if (name.has_parent_path())
      ++others_by_extension[name.has_extension() ? name.extension().string() : "no extension"];
  }

  static bool is_clutter(const std::string& name) {
    static const Strings clutter = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "Thumbs.db", "desktop.ini"};
    return name.starts_with('.') || contains(clutter, name);
  }

  void walk(const fs::path& folder, const Strings& parts) {
    check_interrupt();
    const fs::path real = fs::canonical(folder);
    if (contains(ancestors_, real)) return;  // A link back up the tree.
    ancestors_.push_back(real);
    if (parts.size() == 1 || parts.size() == 2) folders.push_back(parts);
    for (const fs::directory_entry& item : fs::directory_iterator(folder)) {
      Strings below = parts;
      const std::string& name = below.emplace_back(item.path().filename());
      std::error_code broken_link;  // Such a file is named and skipped when it is read.
      if (is_clutter(name)) continue;
      if (item.is_directory(broken_link)) {
        walk(item.path(), below);
      } else if (has_image_extension(name)) {
        images.push_back(joined(below, "/"));
      } else if (has_shape_extension(name)) {
        shapes_.push_back(joined(below, "/"));
      } else {
        ignore(joined(below, "/"));
      }
    }
    ancestors_.pop_back();
  }

  std::vector<fs::path> ancestors_;
  Strings shapes_;
};

/// For each top folder that holds images, the subfolders they are in; "" stands for the top folder itself.
using Outline = std::map<std::string, std::set<std::string>>;

Outline outline_of(const Strings& images) {
  Outline outline;
  for (const std::string& image : images) {
    const Strings parts = split(image, '/');
    if (parts.size() > 1) outline[parts[0]].insert(parts.size() > 2 ? parts[1] : "");
  }
  return outline;
}

/// "seg_train" and "seg_test" are splits, but "bullet_train" and "test_tube" need not be.
void require_named_alike(const fs::path& root, const std::map<std::string, Strings>& by_kind) {
  const auto remainder = [](const std::string& name) {
    Strings words = split(folded(name), ' ');
    std::erase_if(words, [](const std::string& word) { return !loose_split_kind(word).empty(); });
    return words;
  };
  const std::string& train = by_kind.at("train").front();
  for (const auto& [kind, tops] : by_kind) {
    if (kind.empty() || remainder(tops.front()) == remainder(train)) continue;
    throw Error(root, sformat("it is not clear whether '{}' and '{}' are splits or classes", train, tops.front()),
                "if they are splits, give one of them as DATA; if they are classes, give a CSV list");
  }
}

/// The split that each top folder stands for; empty if the top folders are classes. "train" may well be a class.
std::map<std::string, std::string> top_splits(const fs::path& root, const Outline& outline) {
  Strings named;
  std::map<std::string, Strings> by_loose_kind;
  for (const auto& [top, inside] : outline) {
    if (!split_kind(top).empty()) named.push_back(top);
    by_loose_kind[loose_split_kind(top)].push_back(top);
  }
  // Loose names count when a training split with classes in it has a partner, and few other folders stand beside them.
  const size_t others = by_loose_kind[""].size();
  const bool loosely = by_loose_kind.contains("train") && !outline.at(by_loose_kind["train"].front()).contains("") &&
                       by_loose_kind.size() > 2 && others <= 2;
  if (loosely && named.size() < 2) require_named_alike(root, by_loose_kind);
  std::map<std::string, std::string> splits;
  if (loosely || named.size() >= 2 || named.size() == outline.size()) {
    for (const auto& [top, inside] : outline) {
      const std::string kind = loose_split_kind(top);
      splits[top] = !kind.empty() && (by_loose_kind[kind].size() == 1 || !split_kind(top).empty()) ? kind : top;
    }
  } else if (named.size() == 1) {
    const std::set<std::string>& inside = outline.at(named.front());
    const bool holds_splits = std::ranges::all_of(inside, [](const auto& name) { return !split_kind(name).empty(); });
    if (!holds_splits && (!inside.contains("") || split_kind(named.front()) != "train")) {
      throw Error(root, sformat("it is not clear whether the folder '{}' is a split or a class", named.front()),
                  sformat("if it is a split, give {} as DATA or move it away; if it is a class, give a CSV list",
                          (root / named.front()).string()));
    }
  }
  return splits;
}

/// Whether the layout is class/split/image.
bool has_inner_splits(const fs::path& root, const Outline& outline) {
  Strings with_splits;
  Strings without;
  for (const auto& [top, inside] : outline) {
    const auto splits = std::ranges::count_if(inside, [](const auto& name) { return !split_kind(name).empty(); });
    // One such name among other subfolders is a class of the level below, as "train" is beside "bus".
    const bool divided = splits > 1 || (splits == 1 && inside.size() - inside.count("") == 1);
    (divided ? with_splits : without).push_back(top);
  }
  if (!with_splits.empty() && !without.empty()) {
    throw Error(root, sformat("'{}' is divided into splits, but '{}' is not", with_splits.front(), without.front()),
                "lay out every class in the same way");
  }
  return !with_splits.empty();
}

}  // namespace

Listing list_folder(const fs::path& root, const DataOptions& options) {
  const Tree tree(root);
  const Outline outline = outline_of(tree.images);
  std::map<std::string, std::string> splits = top_splits(root, outline);
  const bool outer = !splits.empty();
  const bool inner = !outer && has_inner_splits(root, outline);
  const auto place = [&](Strings folders) -> Entry {
    folders.resize(2);
    if (outer) return {.label = folders[1], .split = splits[folders[0]]};
    const std::string kind = split_kind(folders[1]);
    return {.label = folders[0], .split = !inner ? "" : kind.empty() ? folders[1] : kind};
  };

  Listing listing = {.classes_are_folders = true};
  for (const std::string& image : tree.images) {
    Strings folders = split(image, '/');
    folders.pop_back();
    listing.entries.emplace_back(place(std::move(folders))).name = image;
  }
  for (const Strings& folder : tree.folders) {
    if (folder.size() == (outer || inner ? 2 : 1)) listing.empty_classes.push_back(place(folder));
  }
  std::ranges::sort(listing.empty_classes, {}, &Entry::label);

  if (!outer && !inner && outline.size() > 1) {
    const auto& [first, inside] = *outline.begin();
    if (inside.size() > 1 && std::ranges::all_of(outline, [&](const auto& top) { return top.second == inside; })) {
      listing.notes.push_back(
          sformat("The classes are the top folders. Each holds the same subfolders ({}); if those "
                  "are the classes, give one top folder, such as {}.",
                  listed({inside.begin(), inside.end()}, 3), (root / first).string()));
    }
  }
  Strings ignored;
  for (const auto& [extension, count] : tree.others_by_extension)
    ignored.push_back(sformat("{} ({})", count, extension));
  if (!ignored.empty())
    listing.notes.push_back(sformat("Files not named as images were ignored: {}.", listed(ignored)));

  listing.read = [root, upright = !options.no_exif](const Entry& entry) {
    return read_image(root / entry.name, upright);
  };
  return listing;
}

}  // namespace unseen
