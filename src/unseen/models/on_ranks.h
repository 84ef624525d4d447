#pragma once

#include "unseen/models/model.h"

namespace unseen {

/// Throws unless all ranks run that model on one kind of device.
inline void require_same_model(const Model& model, const Runtime& runtime) {
  if (runtime.ranks.size() == 1) return;
  const ModelInfo& info = model.info();
  runtime.ranks.require_same("models or devices",
                             model.digest(runtime) + info.recipe.describe() + c10::DeviceTypeName(info.device.type()));
}

}  // namespace unseen
