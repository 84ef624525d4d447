#pragma once

#include "unseen/commands/divided_data.h"
#include "unseen/train/run_folder.h"

namespace unseen {

/// From an entry of the history; empty if it has none.
Cell accuracy_cell(const Json& entry);

/// The Result of `unseen finetune`, from the journal of a finished run.
Result report_finetune(const RunFolder& folder, const DividedData& data, const std::string& model, int64_t batch_size);

}  // namespace unseen
