#include "unseen/commands/ood/threshold.h"

#include "unseen/core/format.h"
#include "unseen/metrics/estimate.h"

namespace unseen::ood {

void ThresholdOptions::describe(Fields& fields) {
  fields.add("false_alarm_rate", &false_alarm_rate, "The share of normal images that may be flagged; by default 0.05");
  fields
      .add("calibration", &calibration,
           "Normal images to set the threshold on, or 'none'; by default some training ones, held out")
      .shown_as("DATA");
}

double ThresholdOptions::rate(double usual) const {
  const double rate = std::isnan(false_alarm_rate) ? usual : false_alarm_rate;
  if (rate > 0 && rate < 1) return rate;
  throw Error("--false-alarm-rate", sformat("{} is not between 0 and 1", rate), "give a fraction, such as 0.05 for 5%");
}

int64_t held_out_of(int64_t images) {
  return std::clamp<int64_t>(images / 10, std::min<int64_t>(images / 5, 100), 5000);
}

Error too_few_images(int64_t images, double rate) {
  const std::string needed = with_commas(Calibration::images_needed(rate));
  return {"",
          sformat("a false-alarm rate of {} needs at least {} normal images to calibrate on, and there are {}", rate,
                  needed, with_commas(images)),
          sformat("give --calibration {} or more that the detector was not fitted to, each of its own group if there "
                  "are groups{}",
                  needed,
                  images > 0 ? sformat(", or --false-alarm-rate {:g} or more", std::ceil(1e4 / (images + 1.0)) / 1e4)
                             : "")};
}

Calibration calibration_of(const Examples& set, const std::vector<double>& scores, uint64_t seed) {
  if (scores.empty() || set.features->catalog.groups.empty()) return Calibration(scores);
  std::map<int64_t, std::pair<uint64_t, double>> drawn;
  for (int64_t i = 0; i < set.size(); ++i) {
    const std::pair lot(derive_seed(seed, set.name(i)), scores[i]);
    auto& least = drawn.try_emplace(set.features->catalog.groups[set.rows[i]], lot).first->second;
    least = std::min(least, lot);
  }
  std::vector<double> kept(drawn.size());
  std::ranges::transform(drawn, kept.begin(), [](const auto& entry) { return entry.second.second; });
  return Calibration(kept);
}

Part ThresholdOptions::calibration_part(Part& train, const Part* test, const Strings& normal, Examiner& examiner,
                                        uint64_t seed) const {
  const int64_t needed = Calibration::images_needed(rate());
  Strings& notes = examiner.notes();
  Part part = {"calibration", train.data, train.saved};
  if (calibration.empty()) {
    part = needed <= train.units() / 2
               ? train.hold_out(part.name, std::max(held_out_of(train.size()), needed), seed, needed)
               : train.hold_out(part.name, held_out_of(train.size()), seed);
  } else if (folded(calibration) != "none") {
    part = examiner.open(part.name, calibration, Role::validation);
    part.keep_known(normal, notes);
    part.drop_copies(train, notes);
    Strings shared;
    if (test != nullptr) Part(part).drop_copies(*test, shared, /*may_empty=*/true);
    if (!shared.empty())
      notes.emplace_back("The threshold is set on test images, so the share of those that it flags proves nothing.");
  }
  if (part.units() < part.size())
    notes.push_back(sformat("The threshold rests on one image from each of {}.", counted(part.units(), "group")));
  if (!std::isnan(false_alarm_rate) && part.units() < needed) throw too_few_images(part.units(), rate());
  return part;
}

void tie_to_model(SavedDetector& saved, const Inputs& inputs, const Examples& train, const Context& context) {
  saved.no_exif = inputs.data_options.no_exif;
  saved.up = inputs.data_options.up;
  const Head& head = saved.lens.head;
  if (!saved.entrant.detector->runs_alone()) {
    Strings read = {saved.entrant.layer};
    if (head.size() > 0) read.push_back(head.is_linear() ? saved.lens.embedding : logits_name);
    for (const std::string& name : read) saved.widths[name] = train.column(name).size(1);
  }
  if (saved.lens.model == nullptr) return;
  ModelTie& model = saved.model;
  if (!context.live.models.contains(inputs.model)) model.name = absolute_if_local(inputs.model);
  model.arch = absolute_if_local(inputs.model_options.arch);
  model.state_key = inputs.model_options.state_key;
  const ModelInfo& info = saved.lens.model->info();
  if (!info.head_text.empty() && !saved.lens.head.is_linear()) model.labels = labels_of(info.classes);
  model.recipe = info.recipe;
  const std::optional<ReadyInputs>& ready = train.features->catalog.inputs;
  model.takes_inputs = ready.has_value();
  if (ready) model.channels = ready->shape[2];
  model.witness = saved.witness(context.runtime);
}

std::optional<double> add_detector(const SavedDetector& saved, const ThresholdOptions& options, const Context& context,
                                   Result& result) {
  const double rate = saved.false_alarm_rate;
  const Calibration& calibration = saved.calibration;
  std::optional<double> threshold;
  if (calibration.can_promise(rate)) {
    threshold = calibration.threshold(rate);
  } else {
    if (!std::isnan(options.false_alarm_rate)) throw too_few_images(calibration.size(), rate);
    const Error error = too_few_images(calibration.size(), rate);
    if (folded(options.calibration) != "none")
      result.notes.push_back(
          sformat("There is no threshold yet: {}. To set one, in `unseen detect`, {}.", error.cause(), error.remedy()));
  }
  result.values.update(
      {{"threshold", or_null(threshold)}, {"false_alarm_rate", rate}, {"calibration_images", calibration.size()}});
  if (!context.out.empty() || context.live.takes_tensors) result.files.merge(saved.files());
  if (!context.out.empty()) result.values["detector"] = (context.out / "detector").string();
  return threshold;
}

Cell flagged_share(const std::vector<double>& scores, const std::optional<double>& threshold) {
  if (!threshold) return {};
  const auto flagged =
      static_cast<double>(std::ranges::count_if(scores, [limit = *threshold](double score) { return score > limit; }));
  const auto count = static_cast<double>(scores.size());
  return {flagged / count, clopper_pearson(flagged, count)};
}

std::string show(const Setting& setting) {
  Strings parts;
  for (const auto& [name, value] : setting) parts.push_back(sformat("{} = {:g}", name, value));
  return joined(parts, ", ");
}

LineChart histogram_chart(const std::vector<std::pair<std::string, std::vector<double>>>& sets,
                          const std::vector<double>& normal, const std::optional<double>& threshold) {
  constexpr int64_t bins = 32;
  const auto percentiles_of = [](const std::vector<double>& scores) {
    std::vector<double> order = scores;
    std::ranges::sort(order);
    const auto at = [&](double share) { return order[std::lround(share * static_cast<double>(order.size() - 1))]; };
    return std::array{at(0.02), at(0.25), at(0.5), at(0.75), at(0.98)};
  };
  const std::array first = percentiles_of(normal);
  double low = threshold.value_or(first[2]);
  double high = low;
  for (const auto& [name, scores] : sets) {
    const std::array own = percentiles_of(scores);
    low = std::min(low, own.front());
    high = std::max(high, own.back());
  }
  const double span = high > low ? high - low : 1;
  const double unit = std::max(first[3] - first[1], span / 1000);
  const auto place = [&](double score) { return (score - first[2]) / unit; };
  LineChart chart = {.id = "scores",
                     .title = "Scores",
                     .caption = "The share of each set in each bin. Scores beyond the ends are counted there.",
                     .x_title = "interquartile ranges from the normal median",
                     .has_dots = false};
  double tallest = 0;
  for (const auto& [name, scores] : sets) {
    std::vector<double> shares(bins);
    for (const double score : scores)
      shares[static_cast<size_t>(std::clamp((score - low) / span * bins, 0.0, bins - 1.0))] += 1.0 / std::ssize(scores);
    Series& series = chart.series.emplace_back(Series{name});
    for (int64_t bin = 0; bin < bins; ++bin) {
      for (const int64_t edge : {bin, bin + 1}) series.add(place(low + span * edge / bins), {shares[bin]});
    }
    tallest = std::max(tallest, std::ranges::max(shares));
  }
  if (threshold) chart.series.push_back({"threshold", {{0.0}, {tallest}}, {}, {place(*threshold), place(*threshold)}});
  return chart;
}

}  // namespace unseen::ood
