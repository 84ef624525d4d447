#include "unseen/commands/replicate/analysis.h"

#include <fnmatch.h>

#include <cmath>

#include "unseen/core/format.h"
#include "unseen/data/vote_table.h"
#include "unseen/metrics/selection_frequency.h"

namespace unseen::replicate {
namespace {

/// An accuracy of 0 or 1 is taken half an image inwards if the scale cannot hold it, and stays infinite if the images
/// were not counted.
double place_of(const Score& score, const Scale& scale) {
  if (const double place = scale.warp(score.accuracy); std::isfinite(place) || score.images == 0) return place;
  const double half = 0.5 / static_cast<double>(score.images);
  return scale.warp(std::clamp(score.accuracy, half, 1 - half));
}

}  // namespace

void AnalysisOptions::describe(Fields& fields) {
  Strings names;
  for (const Scale& known : scales()) names.push_back(known.name);
  fields.add("standard", &standard, "The models to fit the lines to, such as 'resnet*'; by default all");
  fields.add("scale", &scale, "Of the line that effective robustness is measured from").one_of(names);
  fields.add("relative_to", &relative_to, "A model to measure relative robustness from");
  fields.add("resamples", &resamples, "Of the models, for the lines' intervals").between(100, 10'000'000);
  fields.add("votes", &votes, "Tables of fresh votes on the two sets, to correct for their selection")
      .shown_as("OLD,NEW");
}

Analysis::Analysis(const std::array<Scores, 2>& sets, const AnalysisOptions& options, const Runtime& runtime) {
  match(sets);
  choose_standard(options.standard);
  std::array<std::vector<double>, 2> accuracies;
  for (const Entry& entry : entries) {
    accuracies[0].push_back(entry.before.accuracy);
    accuracies[1].push_back(entry.after.accuracy);
  }
  const std::array ranks = {ranks_of(accuracies[0]), ranks_of(accuracies[1])};
  for (size_t i = 0; i < entries.size(); ++i)
    std::tie(entries[i].old_rank, entries[i].new_rank) = std::pair(ranks[0][i], ranks[1][i]);
  rank_correlation = unseen::rank_correlation(accuracies[0], accuracies[1]);
  if (!options.relative_to.empty()) {
    const auto other = std::ranges::find(entries, folded(options.relative_to),
                                         [](const Entry& entry) { return folded(entry.before.name); });
    if (other == entries.end())
      throw Error("--relative-to", sformat("no model in both sets is named '{}'", options.relative_to),
                  sformat("give one such as '{}'", entries[0].before.name));
    for (Entry& entry : entries) entry.relative_robustness = entry.after.accuracy - other->after.accuracy;
  }
  if (!options.votes.empty()) adjust(sets[1], options.votes, runtime.seed);
  for (const Scale& scale : scales()) fit(scale, options, runtime);
  if (!fits.front().fit)
    notes.emplace_back("No line is fitted: that takes three models, of which two differ on the original set.");
}

void Analysis::match(const std::array<Scores, 2>& sets) {
  constexpr size_t most_models = 20'000;
  std::map<std::string, const Score*> later;
  for (const Score& score : sets[1].models) later[score.key] = &score;
  for (const Score& score : sets[0].models) {
    if (const auto other = later.extract(score.key)) {
      entries.push_back({score, *other.mapped()});
    } else {
      unmatched[0].push_back(score.name);
    }
  }
  for (const auto& [key, score] : later) unmatched[1].push_back(score->name);
  if (entries.empty()) {
    throw Error(sets[1].source,
                sformat("none of its models ({}) is in {} ({})", listed(unmatched[1], 3), sets[0].source,
                        listed(unmatched[0], 3)),
                "name the models alike in both");
  }
  if (entries.size() > most_models)
    throw Error(
        sets[0].source,
        sformat("it has {}, and the limit is {}", counted(std::ssize(entries), "model"), with_commas(most_models)),
        "give fewer");
  std::ranges::sort(entries, {},
                    [](const Entry& entry) { return std::pair(-entry.before.accuracy, entry.before.key); });
  for (size_t side = 0; side < sets.size(); ++side) {
    notes.insert(notes.end(), sets[side].notes.begin(), sets[side].notes.end());
    if (!unmatched[side].empty())
      notes.push_back(
          sformat("Left out for being only in {}: {}.", short_path(sets[side].source), listed(unmatched[side], 20)));
  }
}

void Analysis::choose_standard(const Strings& patterns) {
  for (Entry& entry : entries) entry.is_standard = patterns.empty();
  for (const std::string& pattern : patterns) {
    bool fits_one = false;
    for (Entry& entry : entries) {
      const auto fits = [&](const std::string& name) {
        return fnmatch(folded(pattern).c_str(), folded(name).c_str(), 0) == 0;
      };
      if (fits(entry.before.name) || fits(split(entry.before.key, '\n').front())) entry.is_standard = fits_one = true;
    }
    if (!fits_one)
      throw Error("--standard", sformat("'{}' fits no model", pattern),
                  sformat("give names such as '{}', with * for any text", entries[0].before.name));
  }
}

void Analysis::fit(const Scale& scale, const AnalysisOptions& options, const Runtime& runtime) {
  std::vector<double> xs;
  std::vector<double> ys;
  Strings infinite;
  for (const Entry& entry : entries) {
    if (!entry.is_standard) continue;
    const double x = place_of(entry.before, scale);
    const double y = place_of(entry.after, scale);
    if (!std::isfinite(x + y)) {
      infinite.push_back(entry.before.name);
      continue;
    }
    xs.push_back(x);
    ys.push_back(y);
  }
  if (!infinite.empty())
    notes.push_back(
        sformat("Left out of the probit and logit lines for an accuracy of 0 or 100%, unless --images is given: {}.",
                listed(infinite, 20)));
  const std::optional<LineFit>& fitted =
      fits.emplace_back(&scale, fit_line(xs, ys, options.resamples, runtime), std::ssize(xs)).fit;
  if (!fitted || scale.name != options.scale) return;
  Strings outside;
  const auto [least, most] = std::ranges::minmax(xs);
  for (Entry& entry : entries) {
    const double x = place_of(entry.before, scale);
    if (std::isfinite(x)) entry.effective_robustness = entry.after.accuracy - scale.unwarp(fitted->line.at(x));
    entry.is_extrapolated = std::isfinite(x) && (x < least || x > most);
    if (entry.is_extrapolated) outside.push_back(entry.before.name);
  }
  if (!outside.empty())
    notes.push_back(
        sformat("Outside the standard models' range, so that their effective robustness is extrapolated: {}.",
                listed(outside)));
}

void Analysis::adjust(const Scores& fresh, const Strings& votes, uint64_t seed) {
  if (votes.size() != 2)
    throw Error("--votes", "it takes two tables",
                "give the votes on the original images, a comma, and those on the new ones");
  if (fresh.images.empty())
    throw Error("--votes", sformat("{} does not say which images were judged rightly", fresh.source),
                "give tables of predictions, or --models");
  std::array<std::vector<Votes>, 2> counts;
  Indices places;
  int64_t annotators = 0;
  for (size_t side = 0; side < counts.size(); ++side) {
    for (const VotedImage& image : read_votes(votes[side])) {
      if (side == 1 && !fresh.images.contains(image.name)) continue;
      if (annotators == 0) annotators = image.annotators;
      if (image.annotators != annotators || annotators < 2) {
        throw Error(votes[side],
                    sformat("'{}' has {}, and the first image {}", image.name, counted(image.annotators, "annotator"),
                            annotators),
                    "give every image of both sets the same number, two or more");
      }
      counts[side].push_back({image.selected, image.annotators});
      if (side == 1) places.push_back(fresh.images.at(image.name));
    }
  }
  if (places.size() < fresh.images.size())
    throw Error(votes[1],
                sformat("it has no votes on {} of {}", counted(std::ssize(fresh.images) - std::ssize(places), "image"),
                        fresh.source),
                "name the images alike in both, and give votes on all");
  std::vector<float> right;
  for (const Entry& entry : entries) {
    if (entry.after.images < std::ssize(places))
      throw Error(fresh.source, sformat("{} has no answer for some images", entry.after.name), "give one for each");
    for (const int64_t place : places) right.push_back(entry.after.right[place]);
  }
  const AdjustedAccuracy adjusted =
      adjust_for_selection(counts[0], counts[1], to_tensor(right).view({std::ssize(entries), -1}), seed);
  if (!std::isfinite(adjusted.jackknife.front()))
    throw Error(votes[1], "too few new images have as many votes as any original one", "give more images");
  for (size_t i = 0; i < entries.size(); ++i) entries[i].adjusted = {adjusted.plug_in[i], adjusted.jackknife[i]};
  lost_share = adjusted.lost;
  plug_in_by_annotators = adjusted.by_annotators;
  if (lost_share > 0)
    notes.push_back(sformat(
        "{} of the original images have a count of votes that no new image has, and are left out of the correction.",
        percent(lost_share)));
}

}  // namespace unseen::replicate
