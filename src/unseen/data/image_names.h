#pragma once

#include "unseen/data/catalog.h"

namespace unseen {

/// A file name for each image, without an extension, that no other of its class has. It is the image's own where it
/// can be, so that copies of one image in two data sets have the same.
Strings plain_names(const Catalog& catalog);

}  // namespace unseen
