#pragma once

#include "unseen/commands/ood/heat_maps.h"
#include "unseen/metrics/localisation.h"

namespace unseen::ood {

/// The folder `ground_truth` of an MVTec-style source, or nothing.
std::string masks_beside(const std::string& source);

/// Measures the maps against the masks in `folder`: `<class>/<name>_mask.png`, or the same without `_mask`. A pixel is
/// marked if it is above half of its mask's largest value. An anomalous image without a usable mask is left out, with a
/// note.
Localisation localise(const HeatMaps& maps, const Examples& test, const std::vector<bool>& is_anomalous,
                      const std::string& folder, const Recipe& recipe, const Context& context, Strings& notes);

}  // namespace unseen::ood
