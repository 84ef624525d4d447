#include "unseen/models/model.h"

#include "unseen/core/format.h"

namespace unseen {

const LayerInfo& ModelInfo::layer(const std::string& wanted, const std::string& option) const {
  Strings names;
  for (const LayerInfo& known : layers) {
    if (known.name == wanted) return known;
    names.push_back(known.name);
  }
  throw Error(option, sformat("{} has no layer '{}'", name, wanted),
              suggestion(wanted, names) + "its layers are " + listed(names, 60));
}

}  // namespace unseen
