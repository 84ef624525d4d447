#include "unseen/models/architecture.h"

namespace unseen {

const std::vector<Architecture>& architectures() {
  static const std::vector<Architecture> all = {vit(), dinov2(), resnet(), timm_resnet()};
  return all;
}

}  // namespace unseen
