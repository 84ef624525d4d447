#pragma once

#include "unseen/commands/prompt/options.h"

namespace unseen::prompt {

/// The classes that compete for an image.
struct Classes {
  Strings labels;  ///< As a saved head names them.
  Strings names;   ///< As CLIP reads them.

  Classes subset(const Indices& chosen) const { return {gathered(labels, chosen), gathered(names, chosen)}; }
};

struct TestSet {
  std::string name;
  SharedData data;
  Classes classes;
  std::map<std::string, int64_t> outputs;  ///< Among those, for each class of the data.
};

/// One seed's training images, and others on which a probe chooses its penalty.
struct Draw {
  SharedData shots;
  SharedData validation;  ///< Null if no image is left for it.
  Strings digests;        ///< Of the pixels of all those, and of the copies that were found of them.
};

/// The images of one protocol. No image that is tested on is trained on, or is a copy of one that is.
struct Task {
  /// Unless it `trains`, there are no draws, and every image of a set without splits is tested on.
  Task(const PromptOptions& options, bool trains, const Context& context);

  /// Leaves the images with those digests, and the rest of their groups, out of every test.
  void leave_out(const Strings& digests, const Context& context);

  /// A seed's images of the classes that are trained on, as the JSON that DATA may be.
  std::string split_file(const Draw& draw) const;

  Classes classes;  ///< That are trained on, in the order of each draw's.
  std::vector<Draw> draws;
  std::vector<TestSet> sets;  ///< The first is of DATA, and of those classes.
  Strings notes;
  std::map<std::string, std::string> skipped;

 private:
  void add_target(const std::string& typed, const PromptOptions& options, const Context& context);
  void draw(const SharedData& pool, const SharedData& spare, const PromptOptions& options, const Context& context);
};

}  // namespace unseen::prompt
