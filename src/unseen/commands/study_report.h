#pragma once

#include <string>
#include <vector>

#include "unseen/report/result.h"

namespace unseen {

/// One model on one data set: the values of `unseen finetune` for each seed.
struct ModelRuns {
  std::string model;
  std::vector<Json> runs;
};

struct DataRuns {
  std::string data;
  int64_t number = 0;  ///< Its place in the study's file, from 1.
  std::vector<ModelRuns> models;
};

Result report_study(const std::vector<DataRuns>& study, const Indices& seeds);

}  // namespace unseen
