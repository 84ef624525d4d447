#include "unseen/commands/prompt/options.h"

namespace unseen::prompt {

void LearningOptions::describe(Fields& fields) {
  fields.add("context", &context, "Learn this many tokens from a random start; coop's default under few-shot is 16")
      .between(0, 1000);
  fields
      .add("init", &init,
           "Start from this phrase, not from --context; by default 'a photo of a', but for coop under few-shot")
      .shown_as("TEXT");
  fields.add("position", &position, "Where coop puts the class's name in the context")
      .one_of({"end", "middle", "front"});
  fields.add("class_specific", &class_specific, "Have coop learn a context for each class");
  fields.add("epochs", &epochs, "By default 10 for cocoop, and 50 to 200 for coop").between(0, 100'000);
  fields.add("steps", &steps, "Updates in each run, in place of epochs").between(0, 1'000'000);
  fields.add("batch_size", &batch_size, "Images in each update; by default 32 for coop and 1 for cocoop")
      .between(0, 65536);
  fields.add("lr", &lr, "The highest learning rate");
  fields.add("views", &views, "Much faster, but not the papers' recipe: reuse this many random crops of each image")
      .between(0, 1000);
}

void PromptOptions::describe(Fields& fields) {
  fields.add("method", &methods, "Each is shown beside zero-shot; by default coop")
      .one_of({"zero-shot", "probe", "coop", "cocoop"});
  fields.add("protocol", &protocol, "What is learned on, and what is tested on")
      .one_of({"few-shot", "base-to-new", "cross-dataset", "domain-generalization"});
  fields.add("target", &targets, "The sets that cross-dataset and domain-generalization test on").shown_as("NAME=DATA");
  fields.add("shots", &shots, "Training images of each class").between(1, 1'000'000);
  fields.add("seeds", &seeds, "Runs of each method, from --seed upwards, each with shots of its own").between(1, 100);
  fields.add("load", &load, "Test these prompts, ours or a checkpoint of the authors' code, and train none")
      .shown_as("FILE");
  learning.describe(fields);
  inputs.describe(fields);
  fields.at("model").help = "CLIP's Hugging Face id or folder";
  fields.at("split").help = "Splits to test on; by default test, else val, else half of the images";
  fields.at("per_class").help = "Test on at most this many images of each class, drawn with the seed";
  fields.at("out").help = "Folder for the prompts and the report; runs that were stopped there resume";
}

}  // namespace unseen::prompt
