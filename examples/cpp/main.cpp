// Prints the layer of MODEL that best separates the classes of DATA.
#include <iostream>

#include "unseen/commands/invocation.h"

int main(int argc, char** argv) try {
  if (argc != 3) throw unseen::Error("", "MODEL and DATA are missing", "run best_layer MODEL DATA");
  unseen::Invocation layers("layers");
  layers.fields().set("model", argv[1], "");
  layers.fields().set("data", argv[2], "");
  layers.fields().set("per_class", 20, "");
  const unseen::Result result = layers.run(/*progress=*/{});
  std::cout << result.values["best_layer"] << '\n' << result.verdict << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
