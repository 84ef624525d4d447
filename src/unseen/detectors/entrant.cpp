#include "unseen/detectors/entrant.h"

#include <ATen/ops/cat.h>
#include <c10/util/accumulate.h>

#include "unseen/core/format.h"
#include "unseen/detectors/network.h"

namespace unseen::ood {
namespace {

bool is_possible(const Parameter& parameter, double value) {
  return value >= parameter.least && value <= parameter.most && (!parameter.is_whole || value == std::floor(value));
}

Reader reader_for(const Entrant& entrant, const Examples& set, const Lens& lens) {
  const Needs& needs = entrant.detector->needs;
  return {set, lens, entrant.detector->runs_alone() ? "" : entrant.layer, needs.logits || needs.weights, needs.images};
}

}  // namespace

Overrides parse_overrides(const Strings& typed) {
  Overrides overrides;
  for (const std::string& item : typed) {
    const size_t dot = item.find('.');
    const size_t equals = item.find('=');
    const bool is_formed = dot < equals && equals != std::string::npos;
    const Detector* detector = is_formed ? find_detector(item.substr(0, dot)) : nullptr;
    const std::optional<double> value = is_formed ? parse_number(trimmed(item.substr(equals + 1))) : std::nullopt;
    if (detector == nullptr || !value)
      throw Error("--settings", sformat("'{}' is not DETECTOR.PARAMETER=NUMBER", item),
                  "give, say, knn.k=10; `unseen list` names them");
    const std::string name = option_name(std::string(trimmed(item.substr(dot + 1, equals - dot - 1))));
    const Strings names = parameter_names(*detector);
    if (!contains(names, name)) {
      throw Error("--settings", sformat("{} has no parameter '{}'", detector->name, name),
                  names.empty() ? "leave it out; it has none" : "give " + joined(names, " or "));
    }
    overrides[detector->name][name].push_back(*value);
  }
  return overrides;
}

void Entrant::make_grid(const Sizes& sizes, const Overrides& overrides, bool searches) {
  if (detector->parameters != nullptr) parameters = detector->parameters(sizes);
  settings = {{}};
  for (Parameter& parameter : parameters) {
    std::vector<double>& grid = parameter.grid;
    std::erase_if(grid, [&](double value) { return !searches || !is_possible(parameter, value); });
    if (!contains(grid, parameter.usual)) grid.push_back(parameter.usual);
    if (overrides.contains(detector->name) && overrides.at(detector->name).contains(parameter.name))
      grid = overrides.at(detector->name).at(parameter.name);
    if (parameter.is_for_training && grid.size() > 1) {
      throw Error("--settings",
                  sformat("{}.{} decides what is trained, and so has one value", detector->name, parameter.name),
                  "compare others in runs of their own");
    }
    Settings wider;
    for (const double value : grid) {
      if (!is_possible(parameter, value)) {
        throw Error(sformat("{}.{}", detector->name, parameter.name),
                    sformat("{} is not possible at {} with {}", value, layer, counted(sizes.rows, "training image")),
                    sformat("give a {}number from {} to {}", parameter.is_whole ? "whole " : "", parameter.least,
                            parameter.most));
      }
      for (const Setting& setting : settings) wider.emplace_back(setting)[parameter.name] = value;
    }
    settings = wider;
  }
  std::erase_if(settings, [](const Setting& setting) {
    return setting.contains("low") && setting.at("low") >= setting.at("high");
  });
  if (settings.empty()) throw Error("--settings", sformat("{0}.low is not below {0}.high", detector->name), "set both");
}

PassRequest request_for(const std::vector<Entrant>& entrants, const Lens& lens, Strings layers) {
  const ModelInfo& model = lens.model->info();
  const auto any_needs = [&](bool Needs::* need) {
    return std::ranges::any_of(entrants, [&](const Entrant& entrant) { return entrant.detector->needs.*need; });
  };
  for (const Entrant& entrant : entrants) layers.push_back(entrant.layer);
  if (lens.head.is_linear()) layers.push_back(lens.embedding);
  PassRequest request = {pooled_layers(model, {.pool = lens.pool, .layers = layers}),
                         /*logits=*/lens.head.size() > 0 && !lens.head.is_linear()};
  if (any_needs(&Needs::style)) request.layers.emplace_back(spatial_layers(lens).front(), "style");
  for (const LayerInfo& layer : any_needs(&Needs::gram) ? spatial_layers(lens) : std::vector<LayerInfo>())
    request.layers.emplace_back(layer, "gram");
  return request;
}

Strings fit_all(std::vector<Entrant>& entrants, const Material& material, const Runtime& runtime) {
  double banked = 0;  // Each value is held as it is saved, and packed for products.
  for (const Entrant& entrant : entrants) {
    const Needs& needs = entrant.detector->needs;
    const Sizes sizes = needs.bank ? material.sizes(entrant.layer) : Sizes();
    banked += 2.0 * sizeof(float) * sizes.rows * (sizes.width + (needs.logits ? sizes.outputs : 0));
  }
  require_memory(banked, "", sformat("a bank of {}", counted(material.train.size(), "image")),
                 "use fewer with --per-class, or leave out knn and relation");

  std::map<std::pair<std::string, bool>, Moments> moments;
  std::vector<Strings> notes(entrants.size());
  const auto fit = [&](int64_t i) {
    Entrant& entrant = entrants[i];
    const Detector& detector = *entrant.detector;
    Fitting fitting = {reader_for(entrant, material.train, material.lens),
                       reader_for(entrant, material.validation, material.lens),
                       {},
                       material.lens,
                       runtime,
                       material.classes,
                       entrant.settings,
                       entrant.state};
    for (const Examples& set : material.outliers) fitting.outliers.push_back(reader_for(entrant, set, material.lens));
    if (detector.needs.moments || detector.needs.unit_moments)
      fitting.moments = &moments.at({entrant.layer, detector.needs.unit_moments});
    for (const auto& [name, tensor] : detector.fit != nullptr ? detector.fit(fitting) : State())
      entrant.state[name] = tensor;
    entrant.scorer = detector.scorer(entrant.state, material.lens);
    notes[i] = fitting.notes;
  };

  Indices side_by_side;
  for (int64_t i = 0; i < std::ssize(entrants); ++i) {
    const Needs& needs = entrants[i].detector->needs;
    if (needs.moments || needs.unit_moments) {
      moments.try_emplace({entrants[i].layer, needs.unit_moments},
                          reader_for(entrants[i], material.train, material.lens), needs.unit_moments, runtime);
    }
    needs.images ? fit(i) : side_by_side.push_back(i);  // The first kind gives every thread work by itself.
  }
  std::ranges::stable_sort(side_by_side, {}, [&](int64_t i) { return entrants[i].detector->turn; });
  runtime.for_each(std::ssize(side_by_side), [&](int64_t job) { fit(side_by_side[job]); });
  Strings all;
  std::ranges::copy(std::views::join(notes), std::back_inserter(all));
  return all;
}

std::vector<at::Tensor> score_all(std::span<const Entrant> entrants, const Examples& set, const Lens& lens,
                                  const Runtime& runtime, const std::string& task, NamedTensors* extras) {
  std::map<std::pair<std::string, bool>, Indices> teams;  // Those that read alike share each block.
  for (int64_t i = 0; const Entrant& entrant : entrants)
    teams[{entrant.layer, entrant.detector->needs.images}].push_back(i++);
  std::vector<at::Tensor> scores(entrants.size());
  for (const auto& entry : teams) {
    const Indices& team = entry.second;
    Reader reader = reader_for(entrants[team.front()], set, lens);
    for (const int64_t i : team) reader.with_logits |= reader_for(entrants[i], set, lens).with_logits;
    std::map<std::string, Indices> shapes;  // Of each extra, for one row.
    std::once_flag seen;
    const at::Tensor all = reader.map(
        runtime, task,
        [&](const Rows& rows) {
          std::vector<at::Tensor> columns(team.size());
          std::ranges::transform(team, columns.begin(),
                                 [&](int64_t i) { return entrants[i].scorer(rows, entrants[i].settings); });
          if (extras == nullptr) rows.extras.clear();
          std::call_once(seen, [&] {
            for (const auto& [name, extra] : rows.extras) shapes[name] = extra.sizes().slice(1).vec();
          });
          for (const auto& [name, extra] : rows.extras)
            columns.push_back(extra.reshape({extra.size(0), -1}).to(at::kCPU, at::kDouble));
          return at::cat(columns, 1);
        },
        runtime.ranks);
    int64_t first = 0;
    for (const int64_t i : team) {
      scores[i] = all.narrow(1, first, std::ssize(entrants[i].settings));
      first += scores[i].size(1);
      if (all_finite(scores[i])) continue;
      throw Error(set.name(scores[i].isfinite().all(1).to(at::kByte).argmin().item<int64_t>()),
                  sformat("{} gives it a score that is not finite", entrants[i].detector->name),
                  "check the model's weights and preprocessing, or leave that detector out");
    }
    for (auto& [name, shape] : shapes) {
      const int64_t width = c10::multiply_integers(shape);
      shape.insert(shape.begin(), set.size());
      (*extras)[name] = all.narrow(1, std::exchange(first, first + width), width).to(at::kFloat).reshape(shape);
    }
  }
  return scores;
}

}  // namespace unseen::ood
