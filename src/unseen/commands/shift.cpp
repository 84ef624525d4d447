

#include "unseen/commands/command.h"
#include "unseen/commands/shift/domains.h"
#include "unseen/commands/shift/survey.h"
#include "unseen/data/clouds/modelnet.h"
#include "unseen/data/corruptions/released.h"

namespace unseen {

void shift::ShiftOptions::describe(Fields& fields) {
  fields
      .add("shifted", &shifted,
           "Sets to compare with DATA, with or without labels; also ImageNet-C, CIFAR-C, ModelNet-C and cue-conflict "
           "folders")
      .shown_as("NAME=DATA");
  fields.add("paired", &paired, "Shifted sets whose images are copies of DATA's, if they do not look it");
  corruption.describe(fields);
  fields.add("baseline", &baseline, "For mCE: 'alexnet', 'dgcnn', or another model's saved result").shown_as("FILE");
  fields.add("masks", &masks, "Foreground masks for DATA's images, to change their backgrounds").shown_as("DIR");
  fields.add("domains", &domains,
             "Subfolders of DATA to fit a probe to and test across, or 'all'; 'none' if they are classes");
  fields.add("head", &head, "What classifies; auto is a probe if the model has no head for these classes")
      .one_of({"auto", "model", "probe"});
  fields.add("train", &train, "Clean images to fit a probe to; by default DATA's training split, or half of it")
      .shown_as("DATA");
  fields.add("no_depth", &no_depth, "Do not follow the shifted sets through the layers");
  pooling.describe(fields);
  inputs.describe(fields);
}

namespace {

class ShiftCommand final : public Command {
 public:
  void describe(Fields& fields) override { options_.describe(fields); }

  Result run(Context& context) const override {
    shift::ShiftOptions options = options_;
    std::string& data = options.inputs.data;
    if (const fs::path clean = fs::path(data) / modelnet::clean_file;
        fs::exists(clean) && !find_stored_conditions(data).empty())
      options.shifted.push_back(std::exchange(data, clean));
    if (find_stored_conditions(data).size() > 1)
      throw Error(data, "it holds corrupted images, and DATA is the clean ones",
                  "give those as DATA, and this as --shifted");
    if (options.head == "model" && !options.train.empty())
      throw Error("--train", "it is for a probe", "leave out --head model, or --train");
    if (const Strings variants = shift::imagenet9_variants(data); !variants.empty()) {
      options.shifted.insert(options.shifted.end(), variants.begin(), variants.end());
      data = fs::path(data) / "original";
    }
    const bool compares = !options.shifted.empty() || !options.masks.empty() || !options.baseline.empty() ||
                          !options.train.empty() || options.head == "model" || options.no_depth ||
                          !changed_options(options.corruption).empty();
    const bool infers = options.domains.empty();
    if (options.domains == Strings{"none"}) options.domains.clear();
    if (compares && !options.domains.empty())
      throw Error("--domains", "the matrix of domains takes no other shift, and fits its own probes",
                  "give one domain as DATA instead");
    const Strings domains = infers ? shift::find_domains(data) : Strings();
    if (compares && !domains.empty())
      throw Error(data, "it looks like a folder of domains, since each of its folders holds the same ones",
                  "give one domain as DATA, such as " + (fs::path(data) / domains.front()).string() +
                      "; or, if they are classes, --domains none");
    if (!domains.empty()) options.domains = {"all"};

    Result result = options.domains.empty()
                        ? shift::survey(options, context)
                        : shift::domain_matrix(options.inputs, options.domains, options.pooling, context);
    result.title = "How much accuracy survives a shift?";
    result.drop_repeated_notes();
    return result;
  }

 private:
  shift::ShiftOptions options_;
};

}  // namespace

CommandInfo shift_command() {
  return {.name = "shift",
          .summary = "Measure the accuracy that survives a shift, and find where it is lost",
          .example = "unseen shift microsoft/resnet-50 imagenet/val --corruptions all --per-class 1 --out shift/",
          .files = {"shifts.csv", "corruptions.csv", "domains.csv", "shape-bias.csv", "layers.csv", "grad-cam.csv",
                    "skipped.csv", "charts/severity.svg", "charts/domains.svg", "charts/moved.svg",
                    "charts/told-apart.svg", "charts/clean-probe.svg", "charts/tsne.svg"},
          .make = make_command<ShiftCommand>};
}

}  // namespace unseen
