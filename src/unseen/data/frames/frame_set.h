#pragma once

#include <functional>

#include "unseen/core/options.h"
#include "unseen/data/frames/frame.h"

namespace unseen::multimodal {

/// What is known of some frames without reading them, and how to read them.
struct FrameSet {
  struct Entry {
    std::string name;
    std::string split;  ///< "train", "val", "test", or empty.
    /// Gives what it has of those kinds, which must include one of its images. Throws, naming the file, for any fault.
    /// May be called from several threads at once.
    std::function<Frame(Kinds)> read;
  };

  std::vector<Entry> entries;
  Strings parts;  ///< The name of each number in the masks.
  Strings notes;
};

/// How to read DATA.
struct FrameOptions {
  std::string unlabelled;
  std::string skeletons;
  std::string root;
  Strings parts;

  void describe(Fields& fields);
};

constexpr const char* synthetic_name = "synthetic";

/// `source` is a list, a folder laid out as NTURGBD-Parsing-4K, or `synthetic_name`.
FrameSet open_frames(const std::string& source, const FrameOptions& options);

/// The 25 of NTURGBD-Parsing-4K.
const Strings& body_parts();

}  // namespace unseen::multimodal
