#pragma once

#include "unseen/data/listing.h"

/// How people name the columns of a table of images, and how they spell its labels.
namespace unseen {

constexpr size_t absent = SIZE_MAX;

struct Columns {
  size_t path = 0;
  size_t label = 1;
  size_t split = absent;
  size_t group = absent;
  size_t count = 2;
  bool named = false;
};

Columns find_columns(const Strings& header, const DataOptions& options);

/// Spreadsheets and pandas write the number 3 as "3.0", and NumPy as "3.000e+00".
std::string whole_number_or_text(const std::string& cell);

/// Gives "Cat" and "cat" the commoner spelling. Single letters stay apart: in a set of characters, case is the class.
void unify_spellings(Listing& listing);

}  // namespace unseen
