#pragma once

#include "unseen/commands/shift/judge.h"
#include "unseen/commands/shift/probe_data.h"

namespace unseen::shift {

/// The images of a shifted set that can be compared with the clean ones.
struct Alignment {
  SharedData data;
  Strings partners;  ///< If they are copies, the name of each one's clean image.
  Strings notes;
  Strings barred;  ///< Names, in order, that are not to be scored after all.
};

/// The clean side of an alignment.
struct CleanImages {
  SharedData whole;
  SharedData tested;
  Selection selection;  ///< That the user asked for.
  const ProbeData* probe = nullptr;
};

/// Keeps the copies of images that are tested on or, if there are no copies, the images of their classes.
Alignment align(const ShiftedSet& set, const CleanImages& clean, const Judge& judge, const Runtime& runtime);

/// What shows the same part of a clean image as that set does, going by a sample; nothing if the model's recipe does.
std::optional<View> matching_view(const Alignment& alignment, const Dataset& clean);

}  // namespace unseen::shift
