#include "unseen/commands/multimodal/options.h"

#include "unseen/core/format.h"

namespace unseen::multimodal {

void MultimodalOptions::describe(Fields& fields) {
  fields.add("data", &data, "A CSV list of frames, a folder of NTURGBD-Parsing-4K, or 'synthetic'")
      .positional()
      .required()
      .shown_as("FILE");
  fields.add("objective", &objectives, "What is learned besides the parts; by default all three are compared")
      .one_of(objective_names);
  fields.add("protocol", &protocol, "Which modality has labels, and which is tested; pretrain needs no masks")
      .one_of({"rgb-to-depth", "depth-to-rgb", "only-rgb", "only-depth", "transfer", "pretrain"});
  fields.add("modality", &modality, "What transfer fine-tunes and tests; auto is depth")
      .one_of({"auto", "rgb", "depth"});
  fields
      .add("label_share", &label_share,
           "The share of the training masks to use; by default 0.2 for transfer, or else 1")
      .between(0, 1);
  fields
      .add("encoder", &encoder,
           "What both image encoders start as, or a name such as resnet18 for new weights; by default HRNet")
      .shown_as("MODEL");
  fields.add("size", &size, "The side of the encoders' input, a multiple of 32; by default 320, or 64 for synthetic")
      .between(0, 1024);
  fields.add("seeds", &seeds, "Runs of each objective, from --seed upwards").between(1, 100);
  fields
      .add("first_stage", &first_stage,
           "The length of the stage that only matches whole frames, in multiples of --steps")
      .between(0, 100);
  frames.describe(fields);
  training.describe(fields);
  fields.at("steps").between(1, fields.at("steps").most).help =
      "Updates of the weights in the second stage, and in fine-tuning";
  fields.at("batch_size").help = "Frames in each update";
  fields.at("lr").help =
      "The highest learning rate; by default 1e-3 for adamw, or 4e-3 from new weights, and 0.03 for the others";
  fields.at("augment").one_of(frame_augmentations).help = "Random changes to training frames; by default crop";
  fields.at("freeze").help = "Keep both image encoders fixed up to this layer";
  fields.at("every").help = "Steps between saves, and between records of the losses";
  fields.at("out").help = "Folder for the encoders and the report; runs that were stopped there resume";
}

MultimodalOptions MultimodalOptions::resolved(const std::string& precision) const {
  MultimodalOptions all = *this;
  const bool is_generated = data == synthetic_name;
  training.validate(precision);
  if (size % 32 != 0) throw Error("--size", sformat("{} is not a multiple of 32", size), "give, say, 320");
  if (label_share == 0)
    throw Error("--label-share", "it leaves no masks to learn from", "give more, or use --protocol pretrain");
  if (modality != "auto" && !transfers()) throw Error("--modality", "it is for --protocol transfer", "leave it out");
  if (!scores() && (contains(objectives, "none") || objectives.size() > 1 || seeds > 1 || !std::isnan(label_share))) {
    throw Error("--protocol pretrain", "it trains one pair of encoders without masks, and compares nothing",
                "give --objective cmc or hcmoco, and neither --seeds nor --label-share");
  }
  all.objectives = objective_names;
  std::erase_if(all.objectives, [&](const std::string& name) {
    return objectives.empty() ? !scores() && name != "hcmoco"
                              : !contains(objectives, name) && !(transfers() && name == "none");
  });
  if (std::isnan(label_share)) all.label_share = transfers() ? 0.2 : 1;
  if (encoder.empty()) all.encoder = is_generated ? "hrnet_w18_small" : "timm/hrnet_w18.ms_aug_in1k";
  if (size == 0) all.size = is_generated ? 64 : 320;
  if (training.augment.empty()) all.training.augment = {"crop"};
  return all;
}

}  // namespace unseen::multimodal
