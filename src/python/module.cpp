

#include "cli/allocator.h"
#include "cli/arguments.h"
#include "cli/program.h"
#include "cli/progress_line.h"
#include "python/bindings.h"
#include "unseen/core/interrupt.h"
#include "unseen/report/render.h"

namespace unseen::python {
namespace {

std::string describe_commands() {
  Json all;
  for (const CommandInfo& info : commands()) {
    const Invocation invocation(info.name);
    const Json defaults = invocation.fields().values();
    Json options = Json::array();
    for (const Field& field : invocation.fields().all()) {
      options.push_back({{"name", field.name},
                         {"help", field.help},
                         {"default", defaults[field.name]},
                         {"choices", field.choices},
                         {"takes", field.is_positional && field.placeholder.empty() ? field.flag() : field.placeholder},
                         {"is_positional", field.is_positional},
                         {"is_required", field.is_required}});
    }
    all.push_back({{"name", info.name}, {"summary", info.summary}, {"options", options}});
  }
  return dump_json(all);
}

Result run(Invocation& invocation, nb::object write, bool redraws) {
  ProgressSink progress;
  if (!write.is_none()) {
    const auto show = [write = hold(std::move(write))](const std::string& text) {
      const nb::gil_scoped_acquire gil;
      (*write)(text);
    };
    progress = cli::progress_line(show, redraws);
  }
  const nb::gil_scoped_release released;
  cli::keep_some_freed_memory();
  invocation.live().takes_tensors = true;
  Result result = invocation.run(progress);
  invocation.save(result);
  return result;
}

std::string tables_of(const Result& result) {
  Json tables = Json::object();
  result.for_each<Table>([&](const Table& table) {
    if (!table.id.empty() || tables.empty()) tables[table.id] = flat_rows(table);
  });
  if (tables.size() > 1) tables.erase("");
  return dump_json(tables);
}

void bind_result(nb::module_& module) {
  nb::class_<Result>(module, "Result")
      .def("complete", &Result::complete, WithoutGil())
      .def("json", [](const Result& self) { return dump_json(self.to_json()); })
      .def("text", [](const Result& self) { return render_terminal(self, /*styled=*/false); })
      .def("has_report", [](const Result& self) { return !self.title.empty(); })
      .def("html", render_html, WithoutGil())
      .def("tables", tables_of, WithoutGil())
      .def("row_names", [](const Result& self) { return dump_json(self.row_names); })
      .def("arrays",
           [](const Result& self) {
             std::map<std::string, nb::ndarray<nb::numpy>> arrays;
             for (const auto& [name, tensor] : self.tensors) arrays[name] = as_array(tensor);
             return arrays;
           })
      .def(
          "save",
          [](const Result& self, const std::string& folder) {
            self.save_alone ? self.save_alone(folder) : OutputFolder(folder, self.command, {}).save(self);
          },
          WithoutGil());
}

int run_program(const std::vector<nb::bytes>& arguments) {
  Strings texts;
  for (const nb::bytes& argument : arguments) texts.emplace_back(argument.c_str(), argument.size());
  const nb::gil_scoped_release released;
  return cli::run_program(texts);
}

at::Tensor decode_with_pillow(std::string_view bytes) {
  const nb::gil_scoped_acquire gil;
  const nb::object image =
      nb::module_::import_("_unseen.bitmaps").attr("decode")(nb::bytes(bytes.data(), bytes.size()));
  return image.is_none() ? at::Tensor() : as_tensor(nb::cast<Array>(image)).clone();
}

void raise_in_python(const std::exception_ptr& thrown, void* /*payload*/) {
  const auto raise = [](const std::string& cause, const std::string& remedy) {
    const nb::object type = nb::module_::import_("_unseen.errors").attr("Error");
    PyErr_SetObject(type.ptr(), type(printable(cause), printable(remedy)).ptr());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const Interrupted&) {
    PyErr_SetNone(PyExc_KeyboardInterrupt);
  } catch (const Error& error) {
    raise(error.what(), error.remedy());
  } catch (const fs::filesystem_error& error) {
    raise(error.path1().string() + ": " + error.code().message(), "check the path and its permissions");
  }
}

}  // namespace
}  // namespace unseen::python

NB_MODULE(core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace unseen;
  using namespace unseen::python;
  nb::set_leak_warnings(false);
  nb::register_exception_translator(raise_in_python);
  decode_bitmap = decode_with_pillow;

  module.def("run_program", run_program)
      .def("describe_commands", describe_commands)
      .def("request_stop", [](bool stops) { stop_requested = stops; });
  bind_result(module);
  bind_metrics(module);

  nb::class_<Invocation> invocation(module, "Invocation");
  invocation.def(nb::init<const std::string&>())
      .def("read_config",
           [](Invocation& self, const std::string& file) { cli::parse_arguments(self, {"--config=" + file}); })
      .def("set", [](Invocation& self, const std::string& name,
                     const std::string& json) { self.fields().set(name, Json::parse(json), ""); })
      .def("run", run, nb::arg().none(), nb::arg());
  bind_live_objects(module, invocation);
}
