#include "unseen/formats/safetensors.h"

#include <array>
#include <bit>
#include <cstring>

#include "unseen/core/format.h"
#include "unseen/core/json.h"
#include "unseen/core/nesting.h"
#include "unseen/core/text.h"

namespace unseen {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t largest_header = 100'000'000;  // The format's own limit.
constexpr const char* replace_it = "download or write the file again";

using TypeName = std::pair<std::string_view, at::ScalarType>;
constexpr auto types = std::to_array<TypeName>({{"F64", at::kDouble},
                                                {"F32", at::kFloat},
                                                {"F16", at::kHalf},
                                                {"BF16", at::kBFloat16},
                                                {"I64", at::kLong},
                                                {"I32", at::kInt},
                                                {"I16", at::kShort},
                                                {"I8", at::kChar},
                                                {"U8", at::kByte},
                                                {"BOOL", at::kBool}});

at::Tensor read_tensor(const fs::path& path, const Mapping& file, size_t data_start, const std::string& name,
                       const ParsedJson& entry) {
  const auto stored = entry.at("dtype").get<std::string>();
  const auto* type = std::ranges::find(types, stored, &TypeName::first);
  if (type == types.end()) {
    throw Error(path, sformat("'{}' is stored as {}, which is not supported", name, stored),
                "save it as F32, F16 or BF16");
  }
  const auto misfit = [&] {
    return Error(path, sformat("the shape of '{}' does not fit the bytes given to it", name), replace_it);
  };
  for (const char* key : {"shape", "data_offsets"}) {
    if (!std::ranges::all_of(entry.at(key), &ParsedJson::is_number_unsigned)) throw misfit();
  }
  const auto shape = entry.at("shape").get<std::vector<int64_t>>();
  const auto [begin, end] = entry.at("data_offsets").get<std::array<uint64_t, 2>>();
  auto bytes = static_cast<int64_t>(c10::elementSize(type->second));
  bool sound = begin <= end;
  for (const int64_t extent : shape)  // An empty tensor has strides too.
    sound = sound && extent >= 0 && !__builtin_mul_overflow(bytes, std::max<int64_t>(extent, 1), &bytes);
  if (!sound || std::cmp_not_equal(contains(shape, 0) ? 0 : bytes, end - begin)) throw misfit();
  if (end > file.size - data_start) {
    throw Error(path, sformat("it is cut short: '{}' lies past its end, at {}", name, byte_size(file.size)),
                replace_it);
  }
  return mapped_tensor(file, data_start + begin, shape, type->second);
}

/// `path` is for messages.
void serialise(const fs::path& path, const Safetensors& content, const std::function<void(std::string_view)>& write) {
  // Wider types first, so that every tensor is aligned.
  std::vector<std::pair<std::string, at::Tensor>> tensors(content.tensors.begin(), content.tensors.end());
  std::ranges::stable_sort(tensors, std::greater(), [](const auto& named) { return named.second.element_size(); });
  Json header = {{"__metadata__", content.metadata}};
  size_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    const auto* type = std::ranges::find(types, tensor.scalar_type(), &TypeName::second);
    TORCH_CHECK(type != types.end());
    header[name] = {
        {"dtype", type->first}, {"shape", tensor.sizes().vec()}, {"data_offsets", {offset, offset + tensor.nbytes()}}};
    offset += tensor.nbytes();
  }
  std::string text = dump_json(header);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  if (text.size() > largest_header) {
    throw Error(path, "its header would pass the format's limit of 100 MB", "write the data in several parts");
  }
  const auto length = std::bit_cast<std::array<char, 8>>(static_cast<uint64_t>(text.size()));
  write({length.data(), length.size()});
  write(text);
  for (const auto& [name, tensor] : tensors) write(bytes_of(tensor.cpu().contiguous()));
}

}  // namespace

Safetensors read_safetensors(const fs::path& path) { return read_safetensors(map_file(path), path); }

Safetensors read_safetensors(const Mapping& file, const fs::path& path) {
  refuse_lfs_pointer(path, file.view());
  uint64_t length = 0;
  if (file.size > sizeof length) std::memcpy(&length, file.data.get(), sizeof length);
  if (length == 0 || length > largest_header || length > file.size - sizeof length) {
    throw Error(path, "it is not a safetensors file, or is cut short", replace_it);
  }
  const ParsedJson header = parse_json_object(file.view().substr(sizeof length, length), path, replace_it);
  Safetensors content;
  try {
    for (const auto& [name, entry] : header.items()) {
      if (name != "__metadata__") {
        content.tensors[name] = read_tensor(path, file, sizeof length + length, name, entry);
      } else if (!entry.is_null()) {
        entry.get_to(content.metadata);
        for (const auto& [key, text] : content.metadata) require_shallow(text, path, replace_it);  // Ours is JSON.
      }
    }
  } catch (const ParsedJson::exception&) {
    throw Error(path, "its header does not describe tensors as the safetensors format does", replace_it);
  }
  return content;
}

void write_safetensors(const fs::path& path, const Safetensors& content) {
  AtomicFile file(path);
  serialise(path, content, [&](std::string_view bytes) { file.write(bytes); });
  file.commit();
}

std::string safetensors_bytes(const Safetensors& content) {
  std::string all;
  serialise({}, content, [&](std::string_view bytes) { all += bytes; });
  return all;
}

}  // namespace unseen
