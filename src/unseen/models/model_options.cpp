#include "unseen/models/model_options.h"

#include "unseen/core/format.h"
#include "unseen/formats/class_names.h"

namespace unseen {
namespace {

std::array<double, 3> parse_colour(const Strings& typed, const char* option, double least) {
  std::array<double, 3> colour{};
  for (size_t channel = 0; channel < colour.size(); ++channel) {
    colour[channel] = parse_number(typed[channel % typed.size()]).value_or(-1);
    const bool in_range = colour[channel] >= least && colour[channel] <= 1;
    if (!in_range || (typed.size() != 1 && typed.size() != 3)) {
      throw Error(option,
                  sformat("'{}' is not one number or three, for pixels that run from 0 to 1", joined(typed, ",")),
                  "ImageNet's are --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225");
    }
  }
  return colour;
}

}  // namespace

void ModelOptions::describe(Fields& fields) {
  fields.add("resize", &resize, "The checkpoint's own size; timm's larger test size; or images as they are")
      .one_of({"checkpoint", "test", "none"});
  fields.add("arch", &arch, "For a bare file of weights: a name such as resnet50, or a MODEL whose config fits it");
  fields.add("state_key", &state_key, "Which state dict, if the file holds several");
  fields.add("labels", &labels, "The head's classes in order: a file with one on each line, a,b,c or 'imagenet'")
      .shown_as("FILE");
  fields
      .add("templates", &templates,
           "CLIP's sentence for a class, such as 'a photo of a {}.'; a|b, a file or 'ensemble'")
      .shown_as("TEXT");
  fields
      .add("size", &size,
           "224 resizes to 224 x 224; 256,224 resizes the shorter side, then crops; or the points of a cloud")
      .shown_as("N[,N]");
  fields.add("mean", &mean, "Subtracted from pixels that run from 0 to 1").shown_as("r,g,b");
  fields.add("std", &deviation, "What pixels are divided by, after --mean is subtracted").shown_as("r,g,b");
  fields.add("filter", &filter, "For resizing; auto is the checkpoint's, or else bilinear")
      .one_of({"auto", "bilinear", "bicubic"});
  fields.add("graph_k", &graph_k, "The neighbours of each point in DGCNN or RPC; by default the checkpoint's")
      .between(0, 256);
}

Recipe ModelOptions::applied_to(Recipe recipe) const {
  if (recipe.takes_clouds() && (!mean.empty() || !deviation.empty() || filter != "auto" || resize == "test"))
    throw Error("", "--mean, --std, --filter and --resize test are not for point clouds", "leave them out");
  if (recipe.takes_depth && (!mean.empty() || !deviation.empty() || filter != "auto"))
    throw Error("", "--mean, --std and --filter are not for an encoder of depth maps", "leave them out");
  if (graph_k > 0 && recipe.neighbours == 0)
    throw Error("--graph-k", "only DGCNN and RPC have a graph", "leave it out");
  if (graph_k > 0) recipe.neighbours = graph_k;
  if (!size.empty()) recipe.set_size(size);
  if (recipe.takes_clouds()) recipe.require_enough(recipe.input.height, "--size");
  if (!mean.empty()) recipe.mean = parse_colour(mean, "--mean", 0);
  if (!deviation.empty()) recipe.deviation = parse_colour(deviation, "--std", 1e-6);
  if (filter != "auto") recipe.filter = filter == "bicubic" ? Filter::bicubic : Filter::bilinear;
  if (resize == "none") {
    recipe.squash = {};
    recipe.shorter_side = 0;
    recipe.crops = false;
  }
  return recipe;
}

std::optional<HeadClasses> ModelOptions::head_classes(std::optional<int64_t> outputs) const {
  if (labels.empty()) return std::nullopt;
  HeadClasses classes;
  if (folded(labels) == "imagenet") {
    classes = imagenet_classes();
  } else {
    classes = unseen::head_classes(read_class_names(labels, "--labels"));
  }
  if (outputs && std::ssize(classes) != *outputs) {
    throw Error(
        "--labels",
        sformat("it names {}, but the head has {}", counted(std::ssize(classes), "class"), counted(*outputs, "output")),
        "give one name for each output, in order, with no header");
  }
  return classes;
}

}  // namespace unseen
