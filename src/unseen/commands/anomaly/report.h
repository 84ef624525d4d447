#pragma once

#include "unseen/commands/ood/heat_maps.h"

namespace unseen::ood {

/// Images that an anomaly detector has scored.
struct Inspection {
  std::string method;
  Examples set;
  std::vector<double> scores;
  std::vector<bool> is_anomalous;  ///< Empty if that is not known.
  std::optional<double> threshold;
  std::optional<HeatMaps> maps;
};

/// The figures for whole images, where both kinds are known, and the images in order with their pictures.
void add_inspection(const Inspection& inspection, const Runtime& runtime, Result& result);

}  // namespace unseen::ood
