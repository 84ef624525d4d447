#pragma once

#include "unseen/commands/shift/judge.h"
#include "unseen/commands/shift/sets.h"

namespace unseen::shift {

/// The images of a shifted set that can be compared with the clean ones.
struct Alignment {
  SharedData data;
  Strings partners;  ///< If they are copies, the name of each one's clean image.
  Strings notes;
};

/// The clean side of an alignment.
struct CleanImages {
  SharedData whole;
  SharedData tested;
  Selection selection;  ///< That the user asked for.
};

/// Keeps the copies of images that are tested on or, if there are no copies, the images of their classes.
Alignment align(const ShiftedSet& set, const CleanImages& clean, const Judge& judge, const Runtime& runtime);

}  // namespace unseen::shift
