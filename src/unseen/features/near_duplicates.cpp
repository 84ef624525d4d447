#include "unseen/features/near_duplicates.h"

#include <cmath>
#include <map>
#include <numeric>
#include <ranges>
#include <set>

#include "unseen/core/format.h"
#include "unseen/data/clouds/cloud.h"
#include "unseen/formats/image.h"
#include "unseen/metrics/neighbours.h"
#include "unseen/metrics/ssim.h"

namespace unseen {
namespace {

constexpr Size thumbnail_size = {16, 16};
constexpr Size compared_size = {256, 256};
constexpr int64_t window = 35;
constexpr int64_t no_original = -1;
// How far out people had to look for duplicates in ImageNetV2.
constexpr double rms_radius = 24.7;
constexpr double dssim_radius = 0.2205;

at::Tensor thumbnail_of(const at::Tensor& image) {
  return resize(as_picture(image), thumbnail_size, Filter::bilinear).flatten().to(at::kFloat);
}
at::Tensor outlines_of(const at::Tensor& thumbnails) {
  const at::Tensor centred = thumbnails - thumbnails.mean(1, /*keepdim=*/true);
  return centred / centred.norm(2, 1, /*keepdim=*/true).clamp_min(1);
}

/// Drawings of two clouds are alike whenever their shapes are, so they show no copy.
bool has_pictures(const Fingerprints& images) { return !images.data->catalog().holds_clouds; }

/// The first row with each digest.
std::map<std::string, int64_t> firsts_of(const Fingerprints& images) {
  std::map<std::string, int64_t> firsts;
  for (int64_t row = 0; row < std::ssize(images.digests); ++row) firsts.emplace(images.digests[row], row);
  return firsts;
}

Indices distinct_rows(const Fingerprints& images) {
  const std::map<std::string, int64_t> firsts = firsts_of(images);
  return indices_where(std::ssize(images.digests), [&](int64_t row) { return firsts.at(images.digests[row]) == row; });
}

/// For each image, the original that it is identical to; or the nearest, if that and a few like it are far nearer than
/// any other. Or else `no_original`.
Indices originals_of(const Fingerprints& images, const Fingerprints& originals, const Runtime& runtime) {
  constexpr double farthest = 2 - 2 * 0.9;  // Squared, as is the ratio.
  constexpr double ratio = 0.15;
  const bool is_within = &images == &originals;
  const Indices distinct = distinct_rows(originals);
  // Without their mean colours, which plain images of one class share.
  const auto patterns_of = [](const at::Tensor& thumbnails) {
    const at::Tensor pixels = thumbnails.unflatten(1, {-1, 3});
    return outlines_of((pixels - pixels.mean(1, /*keepdim=*/true)).flatten(1));
  };
  const at::Tensor points = patterns_of(originals.thumbnails.index_select(0, to_tensor(distinct)));
  const auto is_gap = [](const Neighbour& near, const Neighbour& far) {
    return near.distance < farthest && near.distance < ratio * (far.distance - 1e-3);
  };
  Indices found(images.digests.size(), no_original);
  if (has_pictures(images)) {
    for (int64_t i = 0; const std::vector<Neighbour>& nearest :
                        nearest_rows(is_within ? points : patterns_of(images.thumbnails), points, 16, runtime)) {
      if (std::ranges::adjacent_find(nearest, is_gap) != nearest.end())
        found[is_within ? distinct[i] : i] = distinct[nearest.front().row];
      ++i;
    }
  }
  const std::map<std::string, int64_t> firsts = firsts_of(originals);
  for (int64_t row = 0; row < std::ssize(found); ++row) {
    const auto first = firsts.find(images.digests[row]);
    if (first != firsts.end() && (!is_within || first->second != row)) found[row] = first->second;
  }
  return found;
}

/// For each image, the others that may be near enough to be worth decoding again. Of identical images only the first is
/// searched, since they would fill each other's places.
std::vector<std::set<int64_t>> candidates_of(const Fingerprints& images, const Fingerprints& others,
                                             const NearOptions& options, const Runtime& runtime) {
  const bool is_within = &images == &others;
  const Indices rows = distinct_rows(images);
  const Indices other_rows = distinct_rows(others);
  std::vector<std::set<int64_t>> candidates(images.digests.size());
  const auto add = [&](int64_t row, int64_t other) {
    candidates[is_within ? std::max(row, other) : row].insert(is_within ? std::min(row, other) : other);
  };
  for (int64_t row = 0; const int64_t original : originals_of(images, others, runtime)) {
    if (original != no_original) add(row, original);
    ++row;
  }
  if (options.only_copies) return candidates;

  const auto search = [&](const auto& vectors_of, double farthest) {
    const at::Tensor queries = vectors_of(images).index_select(0, to_tensor(rows));
    const at::Tensor points = is_within ? queries : vectors_of(others).index_select(0, to_tensor(other_rows));
    for (size_t i = 0;
         const std::vector<Neighbour>& nearest : nearest_rows(queries, points, options.neighbours, runtime)) {
      const int64_t row = rows[i++];
      for (const Neighbour& neighbour : nearest) {
        if (neighbour.distance <= farthest) add(row, other_rows[neighbour.row]);
      }
    }
  };
  if (images.embeddings.defined()) search(std::mem_fn(&Fingerprints::embeddings), 2 - 2 * options.similarity);
  if (!has_pictures(images)) return candidates;
  // Shrinking only brings two images closer, so a pair beyond the radius here is beyond it at full size.
  search([](const Fingerprints& prints) { return prints.thumbnails - 128; },
         rms_radius * rms_radius * static_cast<double>(images.thumbnails.size(1)));
  constexpr double least_correlation = 0.8;
  search([](const Fingerprints& prints) { return outlines_of(prints.thumbnails); }, 2 - 2 * least_correlation);
  return candidates;
}

at::Tensor compared_view(const Dataset& data, int64_t row) {
  return resize(as_picture(data.load(row).tensors.at("image")), compared_size, Filter::bilinear).contiguous();
}

double rms_between(const at::Tensor& a, const at::Tensor& b) {
  const auto squares =
      std::inner_product(a.data_ptr<uint8_t>(), a.data_ptr<uint8_t>() + a.numel(), b.data_ptr<uint8_t>(), int64_t{0},
                         std::plus(), [](int x, int y) { return (x - y) * (x - y); });
  return std::sqrt(static_cast<double>(squares) / static_cast<double>(a.numel()));
}

}  // namespace

Fingerprints::Fingerprints(const SharedData& images, bool strict, const Runtime& runtime) {
  const Catalog& catalog = images->catalog();
  if (catalog.inputs)
    throw Error(catalog.source, "its images are normalised tensors", "give the images themselves, with no transform");
  const Ranks& ranks = runtime.ranks;
  catalog.require_same_in(ranks);
  const Ranks::Share share = ranks.share(catalog.size());
  Strings own(share.count);
  thumbnails = at::empty({catalog.size(), thumbnail_size.area() * 3}, at::kFloat);
  std::vector<Skipped> faults(share.count);
  {
    Progress progress(runtime.progress, {.task = "Reading " + catalog.source, .unit = "image", .total = share.count});
    runtime.for_each(share.count, [&](int64_t i) {
      try {
        const at::Tensor image = images->load(share.first + i).tensors.at("image");
        own[i] = StoredImage{.pixels = image}.digest();
        thumbnails[share.first + i].copy_(thumbnail_of(image));
      } catch (const Error& error) {
        faults[i] = {catalog.names[share.first + i], error.cause(), error.remedy()};
        if (strict) throw faults[i].refusal();
      }
      progress.advance();
    });
  }
  ranks.merge_shares(thumbnails);
  for (const Json& part : ranks.gather(own)) digests.insert(digests.end(), part.begin(), part.end());
  std::erase_if(faults, [](const Skipped& fault) { return fault.name.empty(); });
  Indices rows;
  const Catalog readable = catalog.without(skipped_by_all(faults, ranks), rows);
  data = recatalogued(images, rows, readable);
  digests = gathered(digests, rows);
  thumbnails = thumbnails.index_select(0, to_tensor(rows));
}

at::Tensor outline_of(const at::Tensor& image) { return outlines_of(thumbnail_of(image).unsqueeze(0))[0]; }

Strings sure_copies(const Fingerprints& images, const Fingerprints& originals, const Runtime& runtime) {
  const Indices found = originals_of(images, originals, runtime);
  return gathered(images.data->catalog().names,
                  indices_where(std::ssize(found), [&](int64_t row) { return found[row] != no_original; }));
}

std::vector<NearPair> near_pairs(const Fingerprints& images, const Fingerprints& others, const NearOptions& options,
                                 const Runtime& runtime) {
  const std::vector<std::set<int64_t>> candidates = candidates_of(images, others, options, runtime);
  std::vector<std::vector<NearPair>> found(candidates.size());
  Progress progress(runtime.progress,
                    {.task = "Comparing neighbours", .unit = "image", .total = std::ssize(candidates)});
  runtime.for_each(std::ssize(candidates), [&](int64_t row) {
    at::Tensor own;
    for (const int64_t other : candidates[row]) {
      NearPair pair = {row, other, &images == &others, images.digests[row] == others.digests[other]};
      if (images.embeddings.defined())
        pair.similarity = images.embeddings[row].dot(others.embeddings[other]).item<double>();
      if (pair.is_identical) {
        pair.reasons = {"identical"};
      } else {
        if (!own.defined()) own = compared_view(*images.data, row);
        const at::Tensor theirs = compared_view(*others.data, other);
        pair.rms = rms_between(own, theirs);
        pair.dssim = (1 - ssim(own, theirs, window)) / 2;
        if (has_pictures(images) && pair.rms <= rms_radius) pair.reasons.emplace_back("pixels");
        if (has_pictures(images) && pair.dssim <= dssim_radius) pair.reasons.emplace_back("structure");
        if (pair.similarity >= options.similarity) pair.reasons.emplace_back("features");
      }
      if (!pair.reasons.empty()) found[row].push_back(pair);
    }
    progress.advance();
  });
  std::vector<NearPair> pairs;
  std::ranges::move(std::views::join(found), std::back_inserter(pairs));
  return pairs;
}

}  // namespace unseen
