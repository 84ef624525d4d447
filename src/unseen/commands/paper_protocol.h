#pragma once

#include "unseen/commands/context.h"
#include "unseen/metrics/separability.h"

/// The quirks behind the tables of Dyballa, Gerritz and Zucker (2024). docs/training.md says why none is a default.
namespace unseen::paper {

/// Squashed to the model's size, with a bilinear filter.
ModelOptions preprocessing(ModelOptions options, Size input);

/// The first token of a layer that the library gives as tokens, whether or not it is a class token; else the mean.
PoolOptions pooling(const ModelInfo& model);

/// k = 500, one k-means run, and a probe that is fitted on 500 images and tested on 360.
SeparabilityOptions scoring(SeparabilityOptions options);

/// K for the seen classes: 95 if the unseen ones are CIFAR-100's flowers, as the authors kept every other class name.
/// Otherwise 0, for one cluster to a class.
int64_t seen_clusters(const Strings& unseen);

inline const Strings augmentations = {"rotate"};

}  // namespace unseen::paper
