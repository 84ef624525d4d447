#pragma once

#include "unseen/models/clip/source.h"
#include "unseen/models/native_model.h"

namespace unseen::clip {

/// The image tower under a head for some classes. With `new_classes`, that is a linear head which starts from their
/// names and is to be trained. Otherwise the classes are the first there are of: those of a head that serves no others,
/// `--labels`, the `named_classes`, and those that the prompts were learned on. Without any, there is no head.
std::unique_ptr<NativeModel> classifier(const std::shared_ptr<Source>& source, ModelInfo info,
                                        const ModelOptions& options, const Strings& new_classes,
                                        const Strings& named_classes);

}  // namespace unseen::clip
