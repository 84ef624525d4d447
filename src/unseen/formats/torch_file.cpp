#include "unseen/formats/torch_file.h"

#include <set>

#include "unseen/core/format.h"
#include "unseen/core/text.h"
#include "unseen/formats/archive.h"
#include "unseen/formats/pickle.h"

namespace unseen {
namespace {

using Kind = Pickled::Kind;
using StateDict = std::map<std::string, const Pickled*>;

/// Strips the calls that only wrap a tensor, such as that which makes it a Parameter. Null if there is no tensor
/// inside.
const Pickled* tensor_in(const Pickled* object) {
  const bool is_parameter =
      object->text.starts_with("torch._utils._rebuild_parameter") || object->text == "torch.nn.parameter.Parameter";
  if (is_parameter && !object->items.empty()) object = object->items.front();
  const bool is_tensor = object->kind == Kind::persistent ||
                         (object->kind == Kind::call && object->text.starts_with("torch._utils._rebuild_tensor"));
  return is_tensor ? object : nullptr;
}

/// Collects, under their paths, the dicts in which most values are tensors.
void find_state_dicts(const Pickled& dict, const std::string& path, std::set<const Pickled*>& seen,
                      std::map<std::string, StateDict>& found) {
  constexpr int deepest = 2;  // Any deeper, and an optimiser's state would count.
  if (!seen.insert(&dict).second) return;
  StateDict tensors;
  for (const auto& [key, value] : dict.entries) {
    const std::string name(key->text.substr(0, 1000));
    if (const Pickled* tensor = tensor_in(value)) tensors[name] = tensor;
    if (std::ranges::count(path, '/') < deepest) find_state_dicts(*value, sformat("{}/{}", path, name), seen, found);
  }
  if (2 * tensors.size() > dict.entries.size()) found[path.substr(path.empty() ? 0 : 1)] = std::move(tensors);
}

StateDict choose_state_dict(const Pickled& root, const fs::path& path, const std::string& key) {
  std::set<const Pickled*> seen;
  std::map<std::string, StateDict> found;
  find_state_dicts(root, "", seen, found);
  if (found.empty()) {
    throw Error(path,
                root.state != nullptr ? sformat("it holds a whole {} object, not a state dict", root.text)
                                      : "it holds no state dict",
                "save the weights alone: torch.save(model.state_dict(), file)");
  }
  if (!key.empty() && found.contains(key)) return found[key];
  // Beside a model there may be a few tensors of a loss or a random generator.
  size_t most = 0;
  for (const auto& [name, tensors] : found) most = std::max(most, tensors.size());
  std::erase_if(found, [&](const auto& entry) { return 10 * entry.second.size() < most; });
  if (key.empty() && found.size() == 1) return found.begin()->second;
  throw Error(path, key.empty() ? "it holds more than one state dict" : sformat("it has no state dict under '{}'", key),
              found.contains("") ? "leave --state-key out" : "choose with --state-key, from " + listed(keys_of(found)));
}

/// Where a tensor's elements lie in a storage.
struct View {
  std::string storage;
  int64_t offset = 0;
  Indices sizes;
  Indices strides;
};

std::string key_of(const Pickled* key) {
  return key->kind == Kind::integer ? std::to_string(key->integer) : std::string(key->text.substr(0, 100));
}

class Reader {
 public:
  Reader(fs::path path, std::string key) : path_(std::move(path)), key_(std::move(key)) {}

  /// data.pkl, and one member for each storage.
  NamedTensors read_zip() {
    const auto pickles = read_archive(path_, [](const std::string& name) { return name.ends_with("/data.pkl"); });
    if (pickles.size() != 1)
      throw Error(path_, "it is a zip file, but not one written by torch.save", "unpack it first");
    Unpickler stream(pickles.begin()->second, path_);
    const std::map<std::string, View> views = views_of(choose_state_dict(stream.load(), path_, key_));
    const std::string folder = fs::path(pickles.begin()->first).parent_path() / "data" / "";
    const auto is_needed = [&](const std::string& name) {
      return name.starts_with(folder) && types_.contains(name.substr(folder.size()));
    };
    for (const auto& [name, bytes] : read_archive(path_, is_needed)) {
      const at::ScalarType type = types_[name.substr(folder.size())];
      storages_[name.substr(folder.size())] =
          mapped_tensor(bytes, 0, static_cast<int64_t>(bytes.size / c10::elementSize(type)), type);
    }
    return tensors_of(views);
  }

  /// Three pickles of preamble, the object, the keys of its storages, and then the storages.
  NamedTensors read_stream(const Mapping& file) {
    Unpickler stream(file, path_);
    for (int i = 0; i < 3; ++i) stream.load();
    const std::map<std::string, View> views = views_of(choose_state_dict(stream.load(), path_, key_));
    for (const Pickled* id : stream.persistent_ids()) note_storage(id);  // Even those not needed must be stepped over.
    for (const Pickled* key : stream.load().items) read_storage(stream, file, key_of(key), types_.at(key_of(key)));
    return tensors_of(views);
  }

  /// The format of 2017, in which torchvision's first checkpoints are.
  NamedTensors read_tar() {
    const auto members = read_archive(path_, [](const std::string& name) { return name != "sys_info"; });
    Unpickler storages(members.at("storages"), path_);
    for (int64_t left = storages.load().integer; left > 0; --left) {
      const Pickled& header = storages.load();
      read_storage(storages, members.at("storages"), key_of(header.items.at(0)), storage_type(header.items.at(2)));
    }
    for (const Pickled* part : storages.load().items) {
      const int64_t start = part->items.at(2)->integer;
      storages_[key_of(part->items.at(0))] =
          storages_.at(key_of(part->items.at(1))).slice(0, start).slice(0, 0, part->items.at(3)->integer);
    }
    Unpickler tensors(members.at("tensors"), path_);
    std::map<std::string, View> by_id;
    for (int64_t left = tensors.load().integer; left > 0; --left) {
      const Pickled& header = tensors.load();
      View& view = by_id[key_of(header.items.at(0))] = {key_of(header.items.at(1))};
      const auto axes = static_cast<int32_t>(tensors.number<int64_t>());
      for (Indices* values : {&view.sizes, &view.strides}) {
        for (int32_t axis = 0; axis < axes; ++axis) values->push_back(tensors.number<int64_t>());
      }
      view.offset = tensors.number<int64_t>();
    }
    Unpickler stream(members.at("pickle"), path_);
    std::map<std::string, View> views;
    for (const auto& [name, tensor] : choose_state_dict(stream.load(), path_, key_))
      views[name] = by_id.at(key_of(tensor->items.at(0)));
    return tensors_of(views);
  }

 private:
  at::ScalarType storage_type(const Pickled* global) const {
    static const std::map<std::string, at::ScalarType> types = {
        {"Float", at::kFloat}, {"Double", at::kDouble}, {"Half", at::kHalf},   {"BFloat16", at::kBFloat16},
        {"Long", at::kLong},   {"Int", at::kInt},       {"Short", at::kShort}, {"Char", at::kChar},
        {"Byte", at::kByte},   {"Bool", at::kBool}};
    const std::string name(global->text.substr(0, 100));
    const auto type = types.find(replaced(name.substr(name.rfind('.') + 1), "Storage", ""));
    if (type == types.end())
      throw Error(path_, sformat("it holds a {}, which is not supported", name), "save it in fp32, fp16 or bf16");
    return type->second;
  }

  /// A persistent id is ("storage", type, key, device, length). Returns the key.
  std::string note_storage(const Pickled* id) {
    if (id->items.at(0)->text != "storage") return "";
    std::string key = key_of(id->items.at(2));
    types_[key] = storage_type(id->items.at(1));
    return key;
  }

  std::map<std::string, View> views_of(const StateDict& tensors) {
    const auto integers = [&](const Pickled* tuple) {
      if (tuple->items.size() > 8) throw damaged_file(path_);
      Indices values(tuple->items.size());
      std::ranges::transform(tuple->items, values.begin(), &Pickled::integer);
      return values;
    };
    std::map<std::string, View> views;
    for (const auto& [name, call] : tensors) {
      const std::vector<const Pickled*>& arguments = call->items;
      views[name] = {note_storage(arguments.at(0)->items.at(0)), arguments.at(1)->integer, integers(arguments.at(2)),
                     integers(arguments.at(3))};
    }
    return views;
  }

  void read_storage(Unpickler& stream, const Mapping& file, const std::string& key, at::ScalarType type) {
    const auto length = stream.number<uint64_t>();
    const size_t start = stream.position();
    if (length > file.size) throw damaged_file(path_);
    stream.take(length * c10::elementSize(type));
    storages_[key] = mapped_tensor(file, start, static_cast<int64_t>(length), type);
  }

  NamedTensors tensors_of(const std::map<std::string, View>& views) const {
    NamedTensors tensors;
    for (const auto& [name, view] : views) {
      const at::Tensor& storage = storages_.at(view.storage);
      // In floating point, which cannot wrap around.
      auto last = static_cast<double>(view.offset);
      bool sound = view.offset >= 0 && view.sizes.size() == view.strides.size();
      double count = 1;
      for (size_t axis = 0; sound && axis < view.sizes.size(); ++axis) {
        sound = view.sizes[axis] >= 0 && view.strides[axis] >= 0;
        last += (static_cast<double>(view.sizes[axis]) - 1) * static_cast<double>(view.strides[axis]);
        count *= static_cast<double>(view.sizes[axis]);
      }
      const auto stored = static_cast<double>(storage.numel());
      constexpr double most_repeated = 1e6;  // Small buffers are often expanded views.
      if (!sound || (count > 0 && last >= stored) || count > std::max(stored, most_repeated)) {
        throw Error(path_, sformat("'{}' is larger than the data stored for it", name),
                    "download or write the file again");
      }
      tensors[name] = count == 0 ? storage.new_empty({0})
                                 : storage.as_strided(view.sizes, view.strides, storage.storage_offset() + view.offset);
    }
    return tensors;
  }

  fs::path path_;
  std::string key_;
  std::map<std::string, at::ScalarType> types_;
  NamedTensors storages_;
};

}  // namespace

NamedTensors read_torch_file(const fs::path& path, const std::string& key) {
  const Mapping file = map_file(path);
  const std::string_view bytes = file.view();
  refuse_lfs_pointer(path, bytes);
  constexpr std::string_view magic = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  constexpr size_t tar_mark = 257;
  Reader reader(path, key);
  try {
    if (bytes.starts_with("PK\3\4")) return reader.read_zip();
    if (bytes.substr(0, 32).find(magic) != std::string_view::npos) return reader.read_stream(file);
    if (bytes.size() > tar_mark && bytes.substr(tar_mark).starts_with("ustar")) return reader.read_tar();
  } catch (const std::out_of_range&) {
    throw damaged_file(path);
  }
  throw Error(path, "it is neither a safetensors file nor one written by torch.save",
              "give a checkpoint's folder, or its file of weights");
}

}  // namespace unseen
