#pragma once

#include "unseen/data/corruptions/corruption.h"
#include "unseen/data/corruptions/picture.h"

/// Each is a `Corruption::apply`.
namespace unseen::corrupt {

at::Tensor gaussian_noise(const at::Tensor& pixels, Dose& dose);
at::Tensor shot_noise(const at::Tensor& pixels, Dose& dose);
at::Tensor impulse_noise(const at::Tensor& pixels, Dose& dose);
at::Tensor speckle_noise(const at::Tensor& pixels, Dose& dose);

at::Tensor gaussian_blur(const at::Tensor& pixels, Dose& dose);
at::Tensor defocus_blur(const at::Tensor& pixels, Dose& dose);
at::Tensor glass_blur(const at::Tensor& pixels, Dose& dose);
at::Tensor motion_blur(const at::Tensor& pixels, Dose& dose);
at::Tensor zoom_blur(const at::Tensor& pixels, Dose& dose);

at::Tensor snow(const at::Tensor& pixels, Dose& dose);
at::Tensor fog(const at::Tensor& pixels, Dose& dose);
at::Tensor frost(const at::Tensor& pixels, Dose& dose);
at::Tensor spatter(const at::Tensor& pixels, Dose& dose);

at::Tensor brightness(const at::Tensor& pixels, Dose& dose);
at::Tensor saturate(const at::Tensor& pixels, Dose& dose);
at::Tensor contrast(const at::Tensor& pixels, Dose& dose);
at::Tensor pixelate(const at::Tensor& pixels, Dose& dose);
at::Tensor jpeg_compression(const at::Tensor& pixels, Dose& dose);
at::Tensor elastic_transform(const at::Tensor& pixels, Dose& dose);

// For point clouds.
at::Tensor scale(const at::Tensor& cloud, Dose& dose);
at::Tensor jitter(const at::Tensor& cloud, Dose& dose);
at::Tensor rotate(const at::Tensor& cloud, Dose& dose);
at::Tensor dropout_global(const at::Tensor& cloud, Dose& dose);
at::Tensor dropout_local(const at::Tensor& cloud, Dose& dose);
at::Tensor add_global(const at::Tensor& cloud, Dose& dose);
at::Tensor add_local(const at::Tensor& cloud, Dose& dose);

}  // namespace unseen::corrupt
