#pragma once

#include <array>

#include "unseen/core/tensor.h"

/// Keypoints are [joint_count, 3] in fp32: x, y, and 1 if the joint is visible or else 0. Their order is MPII's: right
/// ankle, knee and hip; left hip, knee and ankle; pelvis, thorax, neck, head; right wrist, elbow and shoulder; left
/// shoulder, elbow and wrist.
namespace unseen::multimodal {

constexpr int64_t joint_count = 16;
constexpr int64_t pelvis = 6;
/// The pelvis is its own.
constexpr std::array<int64_t, joint_count> parent_joints = {1, 2, 6, 6, 3, 4, 6, 6, 7, 8, 11, 12, 8, 8, 13, 14};
constexpr std::array<int64_t, joint_count> mirror_joints = {5, 4, 3, 2, 1, 0, 6, 7, 8, 9, 15, 14, 13, 12, 11, 10};

/// From a table or an .npy file in the order of MPII, COCO or Kinect; or from NTU's .skeleton file of a video, of which
/// the name of the `frame` says which to take. Undefined if no joint is visible.
at::Tensor read_keypoints(const fs::path& path, const std::string& frame);

/// What the graph network gets, [batch, joint_count, 2]: y and x from the pelvis, over the largest of them, and 0 for a
/// joint that is not visible.
at::Tensor graph_inputs(const at::Tensor& keypoints);

}  // namespace unseen::multimodal
