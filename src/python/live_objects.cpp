// Lets the objects of unseen/_module.py and unseen/_data.py stand for models and data.
#include "python/bindings.h"
#include "unseen/data/arrays.h"
#include "unseen/data/clouds/cloud.h"
#include "unseen/data/columns.h"
#include "unseen/formats/shape.h"

namespace unseen::python {
namespace {

template <class T>
T attribute(nb::handle object, const char* name) {
  return nb::cast<T>(object.attr(name));
}

Call as_call(nb::handle call) {
  Call copy;
  copy.name = attribute<std::string>(call, "name");
  copy.kind = attribute<std::string>(call, "kind");
  copy.shape = attribute<Indices>(call, "shape");
  copy.checksum = attribute<std::string>(call, "checksum");
  copy.cost_before = attribute<int64_t>(call, "cost_before");
  copy.cost_after = attribute<int64_t>(call, "cost_after");
  copy.depth = attribute<int64_t>(call, "depth");
  copy.is_item = attribute<bool>(call, "is_item");
  copy.channel_axis = attribute<int64_t>(call, "channel_axis");
  copy.special_tokens = attribute<int64_t>(call, "special_tokens");
  return copy;
}

Trace as_trace(nb::handle trace) {
  Trace copy;
  for (const nb::handle call : trace.attr("calls")) copy.calls.push_back(as_call(call));
  copy.before_head = attribute<int64_t>(trace, "before_head");
  copy.embedding = as_call(trace.attr("embedding"));
  copy.outputs = attribute<int64_t>(trace, "outputs");
  copy.checksum = attribute<std::string>(trace, "checksum");
  copy.mixes_images = attribute<bool>(trace, "mixes_images");
  return copy;
}

void add_model(Invocation& invocation, const std::string& name, nb::object adaptor) {
  ForeignNetwork& network = invocation.live().models[name];
  network.name = name;
  network.architecture = attribute<std::string>(adaptor, "architecture");
  network.precision = attribute<std::string>(adaptor, "precision");
  network.device = c10::Device(attribute<std::string>(adaptor, "device"));
  network.config = ParsedJson::parse(attribute<std::string>(adaptor, "config"));
  network.repository = attribute<std::string>(adaptor, "repository");
  const Held held = hold(std::move(adaptor));
  network.trace = [held](const at::Tensor& pixels) {
    const nb::gil_scoped_acquire gil;
    return as_trace(held->attr("trace")(as_array(pixels)));
  };
  network.run = [held](const at::Tensor& pixels, const Strings& wanted, bool in_bf16,
                       const ForeignNetwork::Offer& offer) {
    const at::Tensor plain = pixels.contiguous();  // A module may call view() on it.
    const nb::gil_scoped_acquire gil;
    const auto receive = [&](const std::string& output, const Array& value) { return offer(output, as_tensor(value)); };
    held->attr("run")(as_array(plain), wanted, in_bf16, nb::cpp_function(receive));
  };
  network.gradient = [held](const at::Tensor& pixels, const std::string& output, const Model::Goal& slope) {
    const at::Tensor plain = pixels.contiguous();
    const nb::gil_scoped_acquire gil;
    const auto slope_at = [&](const Array& value) {
      at::Tensor result = as_tensor(value);
      {
        const nb::gil_scoped_release released;  // As autograd demands.
        result = slope(result).cpu();
      }
      return as_array(result);
    };
    return as_tensor(nb::cast<Array>(held->attr("gradient")(as_array(plain), output, nb::cpp_function(slope_at))));
  };
  network.head = [held] {
    const nb::gil_scoped_acquire gil;
    const auto parts = nb::cast<std::vector<Array>>(held->attr("head")());
    return parts.empty() ? ops::Affine() : ops::Affine{as_tensor(parts[0]).clone(), as_tensor(parts[1]).clone()};
  };
  const auto text_from = [held](const char* method) {
    return [held, method] {
      const nb::gil_scoped_acquire gil;
      return nb::cast<std::string>(held->attr(method)());
    };
  };
  network.digest = text_from("digest");
  network.save = text_from("save");
}

nb::object fetch(const Held& table, int64_t row) {
  try {
    return table->attr("fetch")(row);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_OSError)) throw;
    throw Error("", nb::str(error.value()).c_str(), "mend or remove that item");
  }
}

/// The table gives an array, the bytes of a file, or a path.
StoredImage fetch_image(const Held& table, int64_t row, bool upright) {
  StoredImage image = {.upright = upright};
  {
    const nb::gil_scoped_acquire gil;
    const nb::object item = fetch(table, row);
    if (nb::isinstance<nb::str>(item)) {
      image.path = nb::cast<std::string>(item);
    } else if (nb::bytes bytes; nb::try_cast(item, bytes)) {
      image.bytes.assign(bytes.c_str(), bytes.size());
    } else {
      image.pixels = as_tensor(nb::cast<Array>(item));
    }
  }
  if (!image.path.empty()) return read_image(image.path, upright);
  if (!image.pixels.defined()) return image;
  if (image.pixels.is_floating_point() && is_cloud(image.pixels)) return {.pixels = image.pixels.contiguous()};
  image.pixels = (image.pixels.is_floating_point() ? image.pixels.to(at::kFloat).permute({1, 2, 0})
                                                   : as_rgb(image.pixels.unsqueeze(0), "")[0])
                     .contiguous();
  return image;
}

/// The image, label, group and split columns among `keys`; "" for those that are absent.
Strings columns_among(const Strings& keys, const std::string& path, const std::string& label,
                      const std::string& group) {
  const Columns found = find_columns(keys, {.path_column = path, .label_column = label, .group_column = group});
  Strings names;
  for (const size_t column : {found.path, found.label, found.group, found.split})
    names.push_back(column == absent ? "" : keys[column]);
  return names;
}

Listing list_live(const Held& open, const DataOptions& options, const ProgressSink& sink) {
  if (!options.root.empty()) throw Error("--root", "it is for a list in a file", "leave it out");
  const nb::gil_scoped_acquire gil;
  std::optional<Progress> progress;
  const auto advance = [&](int64_t row, int64_t total) {
    if (row == 0) progress.emplace(sink, ProgressState{.task = "Reading labels", .unit = "image", .total = total});
    if (progress) progress->advance();
  };
  const Held table =
      hold((*open)(nb::cpp_function(advance), options.path_column, options.label_column, options.group_column));
  const auto labels = attribute<Strings>(*table, "labels");
  const auto splits = attribute<Strings>(*table, "splits");
  const auto groups = attribute<Strings>(*table, "groups");
  std::map<std::string, int64_t> sizes;
  for (const std::string& split : splits) ++sizes[split];
  std::map<std::string, int64_t> numbers;
  Listing listing;
  for (int64_t row = 0; const std::string& split : splits) {
    const std::string kind = split_kind(split);
    listing.entries.push_back({split + row_number(numbers[split]++, sizes[split]), labels[row],
                               kind.empty() ? split : kind, groups[row], row});
    ++row;
  }
  listing.notes = attribute<Strings>(*table, "notes");
  listing.classes_are_folders = attribute<bool>(*table, "renumbers_classes");
  listing.holds_inputs = attribute<bool>(*table, "holds_inputs");
  listing.holds_clouds = attribute<bool>(*table, "holds_clouds");
  listing.read = [table, upright = !options.no_exif](const Entry& entry) {
    return fetch_image(table, entry.position, upright);
  };
  return listing;
}

void add_features(Invocation& invocation, const std::string& name, const nb::dict& arrays) {
  FeatureArrays& all = invocation.live().features[name];
  for (const auto [key, value] : arrays) {
    FeatureArray& array = all.emplace_back(FeatureArray{nb::cast<std::string>(key)});
    if (nb::isinstance<nb::list>(value)) {
      array.texts = nb::cast<Strings>(value);
    } else {
      array.numbers = as_tensor(nb::cast<Array>(value));
    }
  }
}

}  // namespace

void bind_live_objects(nb::module_& module, nb::class_<Invocation>& invocation) {
  module.def("columns_among", columns_among);
  module.def("has_shape_extension", [](const std::string& name) { return has_shape_extension(name); });
  invocation.def("add_model", add_model)
      .def("add_features", add_features)
      .def("add_data", [](Invocation& self, const std::string& name, nb::object open) {
        self.live().data[name] = [open = hold(std::move(open))](const DataOptions& options, const ProgressSink& sink) {
          return list_live(open, options, sink);
        };
      });
}

}  // namespace unseen::python
