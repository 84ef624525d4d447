#include "unseen/models/architecture.h"

namespace unseen {

const std::vector<Architecture>& architectures() {
  static const std::vector<Architecture> all = {
      vit(),      deit(),  dinov2(),   swin(),        pvt(),      cvt(),        poolformer(),        convnext(),
      resnet(),   bit(),   timm_vit(), timm_resnet(), timm_vgg(), timm_hrnet(), transformers_clip(), open_clip(),
      pointnet(), dgcnn(), rpc()};
  return all;
}

}  // namespace unseen
