#include <ATen/ops/from_blob.h>

#include "python/bindings.h"

namespace unseen::python {
namespace {

using TypePair = std::pair<nb::dlpack::dtype, at::ScalarType>;

const auto types =
    std::to_array<TypePair>({{nb::dtype<float>(), at::kFloat},
                             {nb::dtype<double>(), at::kDouble},
                             {{static_cast<uint8_t>(nb::dlpack::dtype_code::Float), 16, 1}, at::kHalf},
                             {{static_cast<uint8_t>(nb::dlpack::dtype_code::Bfloat), 16, 1}, at::kBFloat16},
                             {nb::dtype<uint8_t>(), at::kByte},
                             {nb::dtype<uint16_t>(), at::kUInt16},
                             {nb::dtype<uint32_t>(), at::kUInt32},
                             {nb::dtype<uint64_t>(), at::kUInt64},
                             {nb::dtype<int8_t>(), at::kChar},
                             {nb::dtype<int16_t>(), at::kShort},
                             {nb::dtype<int32_t>(), at::kInt},
                             {nb::dtype<int64_t>(), at::kLong},
                             {nb::dtype<bool>(), at::kBool}});

}  // namespace

at::Tensor as_tensor(const Array& array) {
  const auto* type = std::ranges::find(types, array.dtype(), &TypePair::first);
  if (type == types.end()) throw Error("", "an array does not hold real numbers", "convert it to float32");
  const bool is_cuda = array.device_type() == nb::device::cuda::value;
  if (!is_cuda && array.device_type() != nb::device::cpu::value)
    throw Error("", "an array is on a device that is not supported", "move it to the CPU");
  const c10::Device device = is_cuda ? c10::Device(c10::kCUDA, array.device_id()) : c10::kCPU;
  return at::from_blob(
      const_cast<void*>(array.data()), {array.shape_ptr(), array.ndim()}, {array.stride_ptr(), array.ndim()},
      [array](void*) {}, at::TensorOptions(type->second).device(device));
}

nb::ndarray<nb::numpy> as_array(const at::Tensor& tensor) {
  const nb::capsule owner(new at::Tensor(tensor), [](void* kept) noexcept { delete static_cast<at::Tensor*>(kept); });
  const std::vector<size_t> shape(tensor.sizes().begin(), tensor.sizes().end());
  return {tensor.data_ptr(),
          shape.size(),
          shape.data(),
          owner,
          tensor.strides().data(),
          std::ranges::find(types, tensor.scalar_type(), &TypePair::second)->first};
}

Held hold(nb::object object) {
  return {new nb::object(std::move(object)), [](const nb::object* held) {
            const nb::gil_scoped_acquire gil;
            delete held;
          }};
}

}  // namespace unseen::python
