#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <memory>

#include "unseen/commands/invocation.h"

namespace unseen::python {

namespace nb = nanobind;

/// Anything that offers DLPack or the buffer protocol.
using Array = nb::ndarray<nb::ro>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

/// A tensor over the array's own memory, which it keeps alive.
at::Tensor as_tensor(const Array& array);
/// The reverse, for a tensor on the CPU.
nb::ndarray<nb::numpy> as_array(const at::Tensor& tensor);

/// A Python object that any thread may copy or drop. Using it takes the GIL.
using Held = std::shared_ptr<nb::object>;
Held hold(nb::object object);

void bind_live_objects(nb::module_& module, nb::class_<Invocation>& invocation);
void bind_metrics(nb::module_& module);

}  // namespace unseen::python
