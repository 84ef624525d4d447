// The opcodes are those of Python's pickletools documentation.
#include "unseen/formats/pickle.h"

#include <array>
#include <unordered_map>

#include "unseen/core/format.h"
#include "unseen/core/text.h"

namespace unseen {
namespace {

using Kind = Pickled::Kind;

constexpr size_t most_operations = 10'000'000;

bool runs_programs(std::string_view module, std::string_view name) {
  static const Strings modules =
      split("os posix nt subprocess sys socket shutil runpy importlib pty ctypes webbrowser", ' ');
  static const Strings builtins = split("eval exec execfile compile open __import__", ' ');
  return contains(modules, module.substr(0, module.find('.'))) ||
         ((module == "builtins" || module == "__builtin__") && contains(builtins, name));
}

}  // namespace

class Unpickler::Machine {
 public:
  explicit Machine(Unpickler& stream) : in_(stream) {}

  const Pickled& run() {
    for (size_t operations = 0; in_.objects_.size() + operations < most_operations; ++operations) {
      const auto code = in_.number<uint8_t>();
      if (code == '.') return *pop();
      if (!push_value(code) && !fill_container(code) && !record_call(code) && !keep_books(code))
        throw damaged_file(in_.path_);
    }
    throw Error(in_.path_, "its pickle is far longer than that of any checkpoint", "save only the state_dict in it");
  }

 private:
  using Items = std::vector<const Pickled*>;

  bool push_value(uint8_t code) {
    switch (code) {
      case 'K':
        return push({Kind::integer, in_.number<uint8_t>()});
      case 'M':
        return push({Kind::integer, in_.number<uint16_t>()});
      case 'J':
        return push({Kind::integer, in_.number<int32_t>()});
      case 0x8a:
        return push_long(in_.take(in_.number<uint8_t>()));
      case 0x8b:
        return push_long(in_.take(in_.number<uint32_t>()));
      case 'U':
      case 'C':
      case 0x8c:
        return push({.kind = Kind::text, .text = in_.take(in_.number<uint8_t>())});
      case 'T':
      case 'B':
      case 'X':
        return push({.kind = Kind::text, .text = in_.take(in_.number<uint32_t>())});
      case 0x8d:
      case 0x8e:
      case 0x96:
        return push({.kind = Kind::text, .text = in_.take(in_.number<uint64_t>())});
      case 'G':
        return push({.text = in_.take(sizeof(double))});
      case 'N':
        return push({});
      case 0x88:
      case 0x89:
        return push({Kind::integer, code == 0x88 ? 1 : 0});  // True and False.
      case '}':
        return push({Kind::dict});
      case ']':
      case ')':
      case 0x8f:
        return push({Kind::sequence});
      case 't':
      case 0x91:
        return push({.kind = Kind::sequence, .items = pop_to_mark()});
      case 0x85:
      case 0x86:
      case 0x87:
        return push({.kind = Kind::sequence, .items = pop(code - 0x84)});
      default:
        return false;
    }
  }

  bool fill_container(uint8_t code) {
    if (!contains(std::array<uint8_t, 5>{'a', 'e', 0x90, 's', 'u'}, code)) return false;
    const Items items = code == 'a' ? pop(1) : code == 's' ? pop(2) : pop_to_mark();
    Pickled& container = *top();
    if (code == 's' || code == 'u') {
      for (size_t i = 0; i + 1 < items.size(); i += 2) container.entries.emplace_back(items[i], items[i + 1]);
    } else {
      container.items.insert(container.items.end(), items.begin(), items.end());
    }
    return true;
  }

  bool record_call(uint8_t code) {
    if (code == 'c') {
      const std::string_view module = line();
      return push_global(module, line());
    }
    if (code == 0x93) {
      const Items names = pop(2);
      return push_global(names[0]->text, names[1]->text);
    }
    if (code == 'R' || code == 0x81 || code == 0x92) {
      const Items parts = pop(code == 0x92 ? 3 : 2);  // What is called, its arguments, and any keywords.
      constexpr size_t most_arguments = 64;
      if (parts[1]->items.size() > most_arguments) return push({.kind = Kind::call, .text = parts[0]->text});
      return push({.kind = Kind::call, .text = parts[0]->text, .items = parts[1]->items});
    }
    if (code == 'Q') return push({.kind = Kind::persistent, .items = pop(1)});
    if (code != 'b') return false;
    const Pickled* state = pop();
    top()->state = state;
    return true;
  }

  bool keep_books(uint8_t code) {
    switch (code) {
      case 0x80:
        in_.take(1);
        break;  // The protocol.
      case 0x95:
        in_.take(8);
        break;  // A frame's length.
      case '(':
        marks_.push_back(stack_.size());
        break;
      case '0':
        pop();
        break;
      case '1':
        pop_to_mark();
        break;
      case 'q':
        memo_[in_.number<uint8_t>()] = top();
        break;
      case 'r':
        memo_[in_.number<uint32_t>()] = top();
        break;
      case 0x94:
        memo_.emplace(memo_.size(), top());
        break;
      case 'h':
        return recall(in_.number<uint8_t>());
      case 'j':
        return recall(in_.number<uint32_t>());
      default:
        return false;
    }
    return true;
  }

  bool push(Pickled object) {
    stack_.push_back(&in_.objects_.emplace_back(std::move(object)));
    return true;
  }

  bool push_long(std::string_view bytes) {
    if (bytes.size() > sizeof(int64_t)) return push({});
    int64_t value = !bytes.empty() && static_cast<int8_t>(bytes.back()) < 0 ? -1 : 0;
    std::memcpy(&value, bytes.begin(), bytes.size());
    return push({Kind::integer, value});
  }

  bool push_global(std::string_view module, std::string_view name) {
    if (module.size() + name.size() > 300) return false;
    const std::string& full = in_.names_.emplace_back(sformat("{}.{}", module, name));
    if (runs_programs(module, name)) {
      throw Error(in_.path_, sformat("it would call {} if Python loaded it; nothing was run", full),
                  "treat it as hostile, and get the file from a source that you trust");
    }
    return push({.kind = Kind::global, .text = full});
  }

  bool recall(size_t key) {
    if (memo_.contains(key)) stack_.push_back(memo_[key]);
    return memo_.contains(key);
  }

  std::string_view line() {
    const std::string_view text = in_.take(in_.bytes_.view().substr(in_.position_).find('\n'));
    in_.take(1);
    return text;
  }

  Pickled* top() {
    if (stack_.empty()) throw damaged_file(in_.path_);
    return stack_.back();
  }

  const Pickled* pop() { return pop(1).front(); }

  Items pop(size_t count) {
    if (count > stack_.size()) throw damaged_file(in_.path_);
    Items items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  Items pop_to_mark() {
    if (marks_.empty()) throw damaged_file(in_.path_);
    const size_t mark = marks_.back();
    marks_.pop_back();
    return pop(stack_.size() - mark);
  }

  Unpickler& in_;
  std::vector<Pickled*> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<size_t, Pickled*> memo_;
};

const Pickled* Pickled::find(std::string_view key) const {
  const auto entry = std::ranges::find(entries, key, [](const auto& pair) { return pair.first->text; });
  return entry == entries.end() ? nullptr : entry->second;
}

const Pickled& Unpickler::load() { return Machine(*this).run(); }

std::vector<const Pickled*> Unpickler::persistent_ids() const {
  std::vector<const Pickled*> ids;
  for (const Pickled& object : objects_) {
    if (object.kind == Kind::persistent) ids.push_back(object.items.front());
  }
  return ids;
}

std::string_view Unpickler::take(uint64_t count) {
  if (count > bytes_.size - position_) throw damaged_file(path_);
  position_ += count;
  return bytes_.view().substr(position_ - count, count);
}

}  // namespace unseen
