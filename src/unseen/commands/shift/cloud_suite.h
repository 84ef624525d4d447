#pragma once

#include "unseen/commands/shift/sets.h"

/// Whether the corruptions of point clouds suit the number of points that a model takes.
namespace unseen::shift {

/// The points of the first clean cloud that the recipe can frame; 0 if there is none.
int64_t points_taken(const Dataset& clean, const Recipe& recipe);

/// Those that leave enough of that many `points`. The others are named in a note; or refused, if no other is left.
std::vector<Condition> bearable(const std::vector<Condition>& conditions, int64_t points, const Recipe& recipe,
                                Strings& notes);

/// Throws unless a stored set was made from clouds of that many `points`, since a gap would otherwise be one of
/// density.
void require_made_from(int64_t points, const ShiftedSet& set);

}  // namespace unseen::shift
