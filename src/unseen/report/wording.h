#pragma once

#include "unseen/report/result.h"

/// Commands speak of images. For a run on point clouds, their prose is made to speak of those.
namespace unseen {

/// Only whole words change, so that paths and keys stay as they are.
std::string speaking_of_clouds(const std::string& text);

/// Its values, and the cells of its tables, stay as they are.
void speak_of_clouds(Result& result);

}  // namespace unseen
