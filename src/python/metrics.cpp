#include "python/bindings.h"
#include "unseen/core/format.h"
#include "unseen/metrics/cka.h"
#include "unseen/metrics/drift.h"
#include "unseen/metrics/measures.h"
#include "unseen/metrics/nmi.h"
#include "unseen/metrics/probe.h"
#include "unseen/metrics/roc.h"
#include "unseen/metrics/separability.h"
#include "unseen/metrics/tsne.h"

namespace unseen::python {
namespace {

/// No copy is made of contiguous fp32 on the CPU.
at::Tensor as_matrix(const Array& array, int64_t fewest_rows = 2) {
  const at::Tensor given = as_tensor(array);
  if (given.dim() != 2 || given.size(0) < fewest_rows || given.size(1) == 0) {
    throw Error("", c10::str("the features have shape ", given.sizes()),
                sformat("give [rows, width], with at least {}", counted(fewest_rows, "row")));
  }
  at::Tensor x = given.to(at::kCPU, at::kFloat).contiguous();
  if (!all_finite(x)) throw Error("", "the features hold NaN or infinity", "leave those rows out");
  return x;
}

Labels as_labels(int64_t rows, const Indices& classes, const Indices& groups = {}) {
  for (const Indices* numbers : {&classes, groups.empty() ? &classes : &groups}) {
    if (std::ssize(*numbers) != rows || rows == 0) {
      throw Error("",
                  sformat("there are {} for {}", counted(std::ssize(*numbers), numbers == &classes ? "label" : "group"),
                          counted(rows, "row")),
                  "give one for each row");
    }
  }
  return Labels(classes, groups);
}

void require_scorable(const Labels& labels) {
  if (!can_score(labels))
    throw Error("", "fewer than two classes have two or more rows or groups", "give more classes, or more of each");
}

void require_between(const char* name, int64_t value, int64_t low, int64_t high) {
  if (value < low || value > high) throw Error(name, sformat("it is {}", value), sformat("give {} to {}", low, high));
}

std::tuple<double, double, double> index(const std::string& name, const Array& features, const Indices& classes,
                                         const Indices& groups, const std::string& settings, uint64_t seed) {
  SeparabilityOptions options;
  Fields fields = fields_of(options);
  const Json given = Json::parse(settings);
  for (const auto& [key, value] : given.items()) fields.set(key, value, "");
  fields.validate();
  const at::Tensor x = as_matrix(features);
  const Labels labels = as_labels(x.size(0), classes, groups);
  require_scorable(labels);
  const LayerScore score = score_index(name, x, labels, options, seed);
  return {score.value, score.interval.low, score.interval.high};
}

double measure(const std::string& name, const Array& features, const std::optional<Indices>& classes) {
  const at::Tensor x = as_matrix(features, 4);
  if (!classes) return measure_layer(x, nullptr, {name}).front();
  const Labels labels = as_labels(x.size(0), *classes);
  require_scorable(labels);
  return measure_layer(x, &labels, {name}).front();
}

std::pair<Indices, double> cluster(const Array& features, int64_t k, int64_t restarts, uint64_t seed) {
  const at::Tensor x = as_matrix(features);
  require_between("k", k, 1, x.size(0));
  require_between("restarts", restarts, 1, 1000);
  const Clustering best = kmeans(x, k, restarts, seed).front();
  return {best.clusters, best.inertia};
}

double agreement(const Indices& a, const Indices& b) {
  return nmi(Labels(a).classes, as_labels(std::ssize(a), b).classes).value;
}

double cka(const Array& first, const Array& second, uint64_t seed) {
  const at::Tensor a = as_matrix(first, 4);
  const at::Tensor b = as_matrix(second, 4);
  if (a.size(0) != b.size(0))
    throw Error("", sformat("the features have {} and {} rows", a.size(0), b.size(0)), "give those of the same images");
  return linear_cka({a, b}, {available_cpus(), seed})[0][1].item<double>();
}

at::Tensor layout(const Array& features, double perplexity, uint64_t seed) {
  const nb::gil_scoped_release released;
  const at::Tensor x = as_matrix(features);
  require_between("the number of rows", x.size(0), 2, most_tsne_rows);
  if (!(perplexity >= 1)) throw Error("perplexity", sformat("it is {}", perplexity), "give 1 or more");
  const OperatorThreads alone(1);
  return tsne(x, perplexity, {available_cpus(), seed});
}

std::vector<double> gaps(const Array& accuracies) {
  const at::Tensor matrix = as_tensor(accuracies).to(at::kCPU, at::kDouble);
  if (matrix.dim() != 2 || matrix.size(0) != matrix.size(1) || matrix.size(0) < 2)
    throw Error("", c10::str("the accuracies have shape ", matrix.sizes()), "give a square matrix, source by target");
  return domain_gaps(matrix);
}

std::string detection(const Array& inliers, const Array& outliers, const std::vector<double>& right) {
  const auto as_scores = [](const Array& array) {
    const at::Tensor scores = as_tensor(array).cpu();
    if (scores.dim() != 1) throw Error("", c10::str("the scores have shape ", scores.sizes()), "give one for each row");
    return to_vector<double>(scores);
  };
  if (!right.empty() && right.size() != inliers.size())
    throw Error("correct", "its length is not that of the inliers", "give one for each");
  const DetectionRates rates = Roc(as_scores(inliers), as_scores(outliers), right).rates();
  Json named;
  for (size_t i = 0; i < rates.size(); ++i) named[detection_rate_names[i]] = or_null(rates[i]);
  return dump_json(named);
}

auto fit_probe(const Array& features, const Indices& classes) {
  const nb::gil_scoped_release released;
  const at::Tensor x = as_matrix(features);
  const Labels labels = as_labels(x.size(0), classes);
  if (labels.class_count < 2) throw Error("", "there is only one class", "give two or more");
  return Probe(x, classes, labels.class_count).as_affine();
}

}  // namespace

void bind_metrics(nb::module_& module) {
  module.def("index", index, WithoutGil())
      .def("measure", measure, nb::arg(), nb::arg(), nb::arg().none(), WithoutGil())
      .def("kmeans", cluster, WithoutGil())
      .def("nmi", agreement, WithoutGil())
      .def("cka", cka, WithoutGil())
      .def("tsne", [](const Array& features, double perplexity,
                      uint64_t seed) { return as_array(layout(features, perplexity, seed)); })
      .def("detection", detection, WithoutGil())
      .def("domain_gaps", gaps, WithoutGil())
      .def("fit_probe", [](const Array& features, const Indices& classes) {
        const auto [weight, bias] = fit_probe(features, classes);
        return std::pair(as_array(weight), as_array(bias));
      });
}

}  // namespace unseen::python
