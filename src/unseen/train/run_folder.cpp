#include "unseen/train/run_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "unseen/core/format.h"

namespace unseen {
namespace {

constexpr const char* format_name = "unseen.training";
constexpr const char* format_version = "1";
constexpr const char* start_afresh = "choose another --out, or remove that folder to start again";

Json json_of(const Journal& journal) {
  return {{"losses", journal.losses},   {"seconds", journal.seconds}, {"history", journal.history},
          {"skipped", journal.skipped}, {"facts", journal.facts},     {"finished", journal.finished}};
}

Journal journal_of(const Json& saved) {
  Journal journal = {.history = saved.at("history")};
  saved.at("losses").get_to(journal.losses);
  saved.at("seconds").get_to(journal.seconds);
  saved.at("skipped").get_to(journal.skipped);
  journal.facts = saved.at("facts");
  journal.finished = saved.at("finished");
  return journal;
}

std::string differences(const Json& before, const Json& now) {
  // Untrained weights and the choice of images follow from the seed.
  const bool is_reseeded = before.contains("seed") && now.contains("seed") && before["seed"] != now["seed"];
  Strings changes;
  for (const auto& [key, value] : now.items()) {
    if (!before.contains(key) || before[key] == value) continue;
    const bool is_digest = key.starts_with("digest_");
    if (is_digest && is_reseeded) continue;
    changes.push_back(is_digest ? "other " + key.substr(key.find('_') + 1)
                                : sformat("{} = {}", key, dump_json(before[key])));
  }
  return listed(changes);
}

}  // namespace

double Journal::seconds_per_step() const {
  // The first step also claims memory and prepares kernels.
  std::vector<double> later(seconds.begin() + (step() > 1 ? 1 : 0), seconds.end());
  std::ranges::sort(later);
  return later[later.size() / 2];
}

RunFolder::RunFolder(fs::path folder, const Json& settings, Ranks ranks)
    : folder_(std::move(folder)), settings_(Json::parse(dump_json(settings))), ranks_(std::move(ranks)) {
  ranks_.require_same("weights or images", dump_json(settings_));
  try {
    if (writes()) lock_and_open();
    journal_ = journal_of(ranks_.agreed(json_of(journal_)));
  } catch (...) {
    close(lock_);
    throw;
  }
}

void RunFolder::lock_and_open() {
  create_folder(folder_);
  lock_ = ::open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (flock(lock_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw Error(folder_, "another run is training there now", "wait for it, or choose another --out");
  open();
}

RunFolder::~RunFolder() { close(lock_); }

void RunFolder::open() {
  if (!fs::exists(state_file())) {
    for (const fs::path& model : {last_model(), best_model()}) {
      if (fs::exists(fs::symlink_status(model)))
        throw Error(model, "it exists, and no run in this folder wrote it", "choose another --out, or move it away");
    }
    return;
  }
  std::map<std::string, std::string> metadata = read_safetensors(state_file()).metadata;
  if (metadata["format"] != format_name)
    throw Error(state_file(), "it exists, and unseen did not write it", "choose another --out, or move the file away");
  if (metadata["format_version"] != format_version)
    throw Error(state_file(), "a later release of unseen wrote it", "upgrade, or " + std::string(start_afresh));
  try {
    const Json saved = Json::parse(metadata["journal"]);
    const std::string changes = differences(Json::parse(metadata["settings"]), settings_);
    const bool has_work = !saved.at("losses").empty() || fs::exists(last_model()) || fs::exists(best_model());
    if (has_work && !changes.empty()) throw Error(folder_, "it holds a run with " + changes, start_afresh);
    if (changes.empty()) journal_ = journal_of(saved);
  } catch (const Json::exception&) {
    throw Error(state_file(), "it is damaged", start_afresh);
  }
  for (const fs::path& folder : {folder_, last_model(), best_model()}) remove_drafts(folder);
}

void RunFolder::restore(const NamedTensors& tensors) const {
  if (journal_.step() == 0) return;
  const c10::NoGradGuard unrecorded;
  const NamedTensors saved = ranks_.leads() ? read_safetensors(state_file()).tensors : tensors;
  for (const auto& [name, tensor] : tensors) {
    if (!saved.contains(name) || saved.at(name).sizes() != tensor.sizes())
      throw Error(state_file(), sformat("'{}' is missing from it, or of another shape", name), start_afresh);
    tensor.copy_(saved.at(name));
    ranks_.broadcast(tensor);
  }
}

void RunFolder::save(const Journal& journal, const NamedTensors& tensors) {
  if (writes())
    write_safetensors(state_file(), {tensors,
                                     {{"format", format_name},
                                      {"format_version", format_version},
                                      {"settings", dump_json(settings_)},
                                      {"journal", dump_json(json_of(journal))}}});
  journal_ = journal;
}

void RunFolder::save_model(const NativeModel& model, const fs::path& folder) const {
  if (!writes()) return;
  for (const auto& [name, bytes] : model.files()) write_file(folder / name, bytes);
}

}  // namespace unseen
