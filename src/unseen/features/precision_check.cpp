#include "unseen/features/precision_check.h"

#include <ATen/ops/cat.h>

#include "unseen/core/device.h"
#include "unseen/core/format.h"
#include "unseen/features/sweep.h"

namespace unseen {
namespace {

using ops::Precision;

constexpr int64_t fewest_worth_checking = 16;

// Scores depend on the differences between images, so the error is measured against those. Measured against the
// features themselves, it would hide behind whatever all images share. Errors add in squares: this
// much adds 4% to the squared distance between two images.
constexpr double largest_error = 0.2;

/// How far each output is from fp32, relative to the differences between the images.
struct Errors {
  std::vector<double> by_output;
  double logit = 0;

  size_t worst() const { return std::ranges::max_element(by_output) - by_output.begin(); }
  bool pass() const { return by_output[worst()] <= largest_error; }
};

/// A few images that are spread over the data, and their outputs in fp32.
class Check {
 public:
  Check(Sweep sweep, int64_t images) : sweep_(std::move(sweep)), images_(images) {
    const int64_t count = sweep_.data.catalog().size();
    if (count < fewest_worth_checking) return;
    // The next image stands in for one that cannot be read.
    for (int64_t attempt = 0; attempt < fewest_worth_checking && !has_images();) {
      Indices rows;
      for (; attempt < fewest_worth_checking && std::ssize(exact_) + std::ssize(rows) < images; ++attempt)
        rows.push_back(attempt % images * count / images + attempt / images);
      exact_.merge(outputs(rows, {}));
    }
  }

  bool has_images() const { return std::ssize(exact_) == images_; }

  /// A rough figure is from only two of the images.
  Errors errors(const Arithmetic& arithmetic, bool rough = false) const {
    const Outputs reference = rough ? Outputs{*exact_.begin(), *exact_.rbegin()} : exact_;
    Indices rows;
    for (const auto& [row, vectors] : reference) rows.push_back(row);
    const Outputs fast = outputs(rows, arithmetic);
    const auto spread = [](const at::Tensor& x) { return (x - x.mean(0)).norm().item<double>(); };
    Errors errors = {std::vector(sweep_.extract.outputs.size(), HUGE_VAL)};
    for (size_t i = 0; i < errors.by_output.size() && fast.size() == reference.size(); ++i) {
      const at::Tensor gap = column(fast, i) - column(reference, i);
      const double error = gap.any().item<bool>() ? spread(gap) / spread(column(exact_, i)) : 0;
      if (!std::isnan(error)) errors.by_output[i] = error;
      if (name(i) == logits_name) errors.logit = gap.abs().max().item<double>();
    }
    return errors;
  }

  PrecisionChoice accept(const Arithmetic& arithmetic, const Errors& errors, const std::string& preface = "") const {
    return {arithmetic,
            sformat("{}on {} images, every layer is within {} of fp32, relative to the differences between them",
                    preface, images_, percent(errors.by_output[errors.worst()])),
            errors.logit};
  }

  std::string refusal(const Arithmetic& arithmetic, const Errors& errors) const {
    return sformat("{} is off by over {} of the differences between images at {}", arithmetic.name(),
                   percent(largest_error, 0), name(errors.worst()));
  }

 private:
  /// For each row that could be read, one [1, width] tensor per output.
  using Outputs = std::map<int64_t, std::vector<at::Tensor>>;

  const std::string& name(size_t output) const { return sweep_.extract.outputs[output].info().name; }

  Outputs outputs(const Indices& rows, const Arithmetic& arithmetic) const {
    Outputs outputs;
    std::mutex mutex;
    sweep_(rows, arithmetic, [&](const Indices& one, const std::vector<at::Tensor>& vectors) {
      const std::scoped_lock lock(mutex);
      outputs[one.front()] = vectors;
    });
    return outputs;
  }

  /// One output of every row, as [images, width].
  static at::Tensor column(const Outputs& outputs, size_t output) {
    std::vector<at::Tensor> rows;
    for (const auto& [row, vectors] : outputs) rows.push_back(vectors[output]);
    return at::cat(rows).to(at::kDouble);
  }

  Sweep sweep_;
  int64_t images_;
  Outputs exact_;
};

PrecisionChoice check_bf16(const Check& check) {
  const Arithmetic bf16 = {Precision::bf16};
  const Errors errors = check.errors(bf16);
  return errors.pass() ? check.accept(bf16, errors) : PrecisionChoice{{}, check.refusal(bf16, errors)};
}

/// While an output is too far off, the parts that by themselves harm it most go back to the higher precision.
PrecisionChoice check_int8(const Check& check, Precision higher) {
  Arithmetic mixed = {higher, ops::Parts().set()};
  Errors errors = check.errors(mixed);
  if (errors.pass()) return check.accept(mixed, errors);
  const std::string refusal = check.refusal(mixed, errors);
  PrecisionChoice without = higher == Precision::bf16 ? check_bf16(check) : PrecisionChoice();
  mixed.precision = without.arithmetic.precision;
  std::map<size_t, Errors> alone;
  for (size_t part = 0; part < mixed.int8.size(); ++part)
    alone[part] = check.errors({mixed.precision, ops::Parts().set(part)}, /*rough=*/true);
  while (alone.size() > 1) {
    const auto harm = [&](const auto& part) { return part.second.by_output[errors.worst()]; };
    const auto squares = [&] {
      double sum = 0;
      for (const auto& part : alone) sum += std::pow(harm(part), 2);
      return sum;
    };
    const double allowed = squares() * std::pow(largest_error / errors.by_output[errors.worst()], 2);
    do {
      mixed.int8.reset(alone.extract(std::ranges::max_element(alone, {}, harm)).key());
    } while (alone.size() > 1 && squares() > allowed);
    errors = check.errors(mixed);
    if (!errors.pass()) continue;
    return check.accept(mixed, errors,
                        sformat("{} of the network's {} parts stay in {}; ", mixed.int8.size() - mixed.int8.count(),
                                mixed.int8.size(), ops::name_of(mixed.precision)));
  }
  without.reason = refusal + (without.reason.empty() ? "" : "; " + without.reason);
  return without;
}

void require_int8(const ModelInfo& model) {
  const auto refuse = [](const char* cause, const char* remedy) { throw Error("--precision int8", cause, remedy); };
  if (!model.own_precision.empty())
    refuse("a torch module runs its own products", "use auto or bf16, or give the model's id or folder");
  if (!model.device.is_cpu()) refuse("it runs only on the CPU", "leave out --device, or use --precision auto");
  if (!ops::has_fast_int8()) refuse("our int8 kernels do not run on this CPU", "use auto or fp32");
}

PrecisionChoice own_choice(const std::string& asked, const Extractor& extract, const Dataset& data,
                           const Runtime& runtime, FeatureCache* cache) {
  const ModelInfo& model = extract.model->info();
  const bool is_int8 = asked == "int8";
  if (model.recipe.takes_clouds()) {
    constexpr const char* reason = "networks of point clouds run in fp32";
    if (is_int8 || asked == "bf16") throw Error("--precision " + asked, reason, "leave the option out");
    return {{}, reason};
  }
  if (is_int8) require_int8(model);
  if (asked != "bf16" && !model.own_precision.empty()) return {{}, "the module's own"};
  if (asked == "fp32") return {{}, "as asked"};
  const bool has_bf16 = offers_bf16(model.device);
  if (!has_bf16 && !is_int8) {
    const std::string lack = sformat("this {} has no bf16 instructions", model.device.is_cpu() ? "CPU" : "GPU");
    if (asked == "bf16") throw Error("--precision bf16", lack, "use auto or fp32");
    return {{}, lack};
  }
  if (asked == "bf16") return {{Precision::bf16}, "as asked, unchecked"};
  // Int8 comes nearer to the limit, so its errors must be known better.
  const Check check({.extract = extract, .data = data, .runtime = runtime, .cache = cache, .purpose = "check"},
                    /*images=*/is_int8 ? 8 : 4);
  if (!check.has_images()) return {{}, sformat("too few images for {} to pay", is_int8 ? "int8" : "bf16")};
  return is_int8 ? check_int8(check, has_bf16 ? Precision::bf16 : Precision::fp32) : check_bf16(check);
}

}  // namespace

bool offers_bf16(c10::Device device) { return device.is_cpu() ? ops::has_fast_bf16() : gpu_has_bf16(); }

PrecisionChoice choose_precision(const std::string& asked, const Extractor& extract, const Dataset& data,
                                 const Runtime& runtime, FeatureCache* cache) {
  PrecisionChoice choice = own_choice(asked, extract, data, runtime, cache);
  for (const Json& other : runtime.ranks.gather({choice.arithmetic.key(), choice.logit_error})) {
    if (other[0].get<std::string>() != choice.arithmetic.key()) return {{}, "the ranks' hardware differs"};
    choice.logit_error = std::max(choice.logit_error, other[1].get<double>());
  }
  return choice;
}

}  // namespace unseen
