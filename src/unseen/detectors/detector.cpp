#include "unseen/detectors/detector.h"

#include <ATen/ops/stack.h>
#include <unistd.h>

#include <fstream>

#include "unseen/core/format.h"

namespace unseen::ood {

const std::vector<Detector>& detectors() {
  static const std::vector<Detector> all = [] {
    const std::vector<std::vector<Detector>> families = {
        logit_detectors(),     {openmax()},          shaping_detectors(),
        gaussian_detectors(),  subspace_detectors(), boundary_detectors(),
        neighbour_detectors(), style_detectors(),    {odin(), mdsens(), gram(), rankfeat(), patchcore()},
        trained_detectors()};
    std::vector<Detector> list;
    std::ranges::copy(std::views::join(families), std::back_inserter(list));
    return list;
  }();
  return all;
}

const Detector* find_detector(const std::string& name) {
  static const std::map<std::string, std::string> other_names = {
      {"energy", "ebo"}, {"maxlogit", "mls"},       {"mahalanobis", "mds"},       {"mds++", "mahalanobis++"},
      {"ashb", "ash"},   {"adascalea", "adascale"}, {"temperature", "tempscale"}, {"conf", "confbranch"}};
  const auto plain = [](const std::string& text) { return replaced(folded(text), " ", ""); };
  const std::string wanted = other_names.contains(plain(name)) ? other_names.at(plain(name)) : plain(name);
  const auto match = std::ranges::find(detectors(), wanted, [&](const Detector& known) { return plain(known.name); });
  return match == detectors().end() ? nullptr : &*match;
}

void require_memory(double bytes, const std::string& where, const std::string& what, const std::string& remedy) {
  int64_t present = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE);
  if (int64_t quota = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> quota) present = std::min(present, quota);
  if (bytes < 0.8 * static_cast<double>(present)) return;
  throw Error(where,
              sformat("{} takes about {}, and there is {} of memory", what, byte_size(bytes),
                      byte_size(static_cast<double>(present))),
              remedy);
}

Strings parameter_names(const Detector& detector) {
  Strings names;
  if (detector.parameters == nullptr) return names;
  std::ranges::transform(detector.parameters({1, 1, 1}), std::back_inserter(names), &Parameter::name);
  return names;
}

void Fitting::note_empty(const at::Tensor& counts, const std::string& sentence) const {
  const Strings names = gathered(classes, to_vector<int64_t>((counts == 0).nonzero()));
  if (!names.empty()) notes.push_back(sformat("{}: {}.", sentence, listed(names, 5)));
}

at::Tensor each(const Settings& settings, const std::function<at::Tensor(const Setting&)>& score) {
  std::vector<at::Tensor> columns(settings.size());
  std::ranges::transform(settings, columns.begin(), score);
  return at::stack(columns, 1).to(at::kDouble);
}

std::vector<double> values_of(const Settings& settings, const std::string& name) {
  std::vector<double> values(settings.size());
  std::ranges::transform(settings, values.begin(), [&](const Setting& setting) { return setting.at(name); });
  return values;
}

at::Tensor table_of(const std::vector<double>& values, const std::vector<double>& entries) {
  return at::stack({to_tensor(values), to_tensor(entries)});
}

double look_up(const at::Tensor& table, double value) {
  const std::vector<double> values = to_vector<double>(table[0]);
  return to_vector<double>(table[1]).at(std::ranges::find(values, value) - values.begin());
}

}  // namespace unseen::ood
