#pragma once

#include "unseen/commands/finetune_data.h"
#include "unseen/train/run_folder.h"

namespace unseen {

/// The Result of `unseen finetune`, from the journal of a finished run.
Result report_finetune(const RunFolder& folder, const FinetuneData& data, const std::string& model, int64_t batch_size);

}  // namespace unseen
