#pragma once

#include "unseen/commands/shift/outcome.h"

namespace unseen::shift {

/// "12.5 points (95% interval 9.1 to 15.8)"
std::string in_points(const Rate& gap);
inline void say(Result& result, const std::string& sentence) {
  result.verdict += (result.verdict.empty() ? "" : " ") + sentence;
}

/// Starts the Result, for the clean images and the judge.
Result describe_clean(const Side& clean, const Strings& notes);

/// Adds `shifts`, and the gap between backgrounds if both sets are there. Unless it is `shown`, the table is only
/// saved.
void add_shifts(const Outcomes& outcomes, bool is_shown, Result& result);

/// Adds where in the network each shift is lost, and the pictures.
void add_depth(const Outcomes& outcomes, const Runtime& runtime, Result& result);
void add_pictures(const Outcomes& outcomes, const std::shared_ptr<const Model>& model, const Judge& judge,
                  const Runtime& runtime, Result& result);

}  // namespace unseen::shift
