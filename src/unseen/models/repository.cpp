#include "unseen/models/repository.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <regex>
#include <thread>

#include "unseen/core/format.h"
#include "unseen/core/interrupt.h"
#include "unseen/core/text.h"
#include "unseen/models/hub_client.h"

namespace unseen {
namespace {

std::optional<fs::path> if_exists(const fs::path& path) {
  return fs::exists(path) ? std::optional(path) : std::nullopt;
}

class Folder final : public Repository {
 public:
  explicit Folder(fs::path folder) : folder_(std::move(folder)) {}

  std::optional<fs::path> find(const std::string& file) override { return if_exists(folder_ / file); }
  Error missing(const std::string& file, const std::string& remedy) const override {
    return {folder_, "it has no " + file, remedy};
  }
  std::string revision() const override { return ""; }

 private:
  fs::path folder_;
};

bool is_commit(const std::string& revision) { return std::regex_match(revision, std::regex("[0-9a-f]{40}")); }

bool is_offline() {
  return std::ranges::any_of(std::array{"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}, [](const char* variable) {
    return contains(Strings{"1", "on", "yes", "true"}, folded(environment(variable).value_or("")));
  });
}

fs::path cache_root() {
  return path_variable("HF_HUB_CACHE").value_or(path_variable("HUGGINGFACE_HUB_CACHE").value_or(hub_home() / "hub"));
}

/// A hub model, kept in the layout that huggingface_hub uses, so that the two share their downloads.
class HubModel final : public Repository {
 public:
  HubModel(std::string id, const std::string& revision, ProgressSink progress)
      : id_(std::move(id)),
        folder_(cache_root() / ("models--" + replaced(id_, "/", "--"))),
        progress_(std::move(progress)) {
    if (is_offline()) unavailable_ = {.cause = "offline mode is on", .remedy = "unset HF_HUB_OFFLINE to download it"};
    commit_ = is_commit(revision) ? revision : resolve(revision);
  }

  std::optional<fs::path> find(const std::string& file) override {
    fs::path link = folder_ / "snapshots" / commit_ / file;
    const fs::path known_absent = folder_ / ".no_exist" / commit_ / file;
    if (unavailable_ || fs::exists(link) || fs::exists(known_absent)) return if_exists(link);
    const RemoteFile remote = ask_hub(id_, commit_, file);
    if (remote.state == RemoteFile::State::unavailable) unavailable_ = remote;
    if (remote.state == RemoteFile::State::absent && remote.commit == commit_ && is_writable())
      write_file(known_absent, "");
    if (remote.state != RemoteFile::State::present) return std::nullopt;
    fetch(remote, file, link);
    return link;
  }

  Error missing(const std::string& file, const std::string& remedy) const override {
    if (!unavailable_) return {id_, "it has no " + file, remedy};
    return {id_, sformat("{}. There is no copy of its {} in {}", unavailable_->cause, file, folder_.string()),
            unavailable_->remedy};
  }

  std::string revision() const override { return commit_; }

 private:
  bool is_writable() const { return access(folder_.c_str(), W_OK) == 0 || !fs::exists(folder_); }

  /// The commit that a branch or tag names now or, failing the hub, when it was last asked.
  std::string resolve(const std::string& revision) {
    const fs::path ref = folder_ / "refs" / revision;
    std::string cached = fs::exists(ref) ? std::string(trimmed(read_file(ref, 1024))) : "";
    if (!unavailable_) {
      const RemoteFile remote = ask_hub(id_, revision, "config.json");
      if (remote.state == RemoteFile::State::present) {
        if (remote.commit == cached || (!cached.empty() && !is_writable())) return cached;
        write_file(ref, remote.commit);
        return remote.commit;
      }
      if (remote.state == RemoteFile::State::unavailable) unavailable_ = remote;
    }
    if (cached.empty()) throw missing("config.json", "check the id: it must be a transformers or timm checkpoint");
    return cached;
  }

  void fetch(const RemoteFile& remote, const std::string& file, const fs::path& link) const {
    const fs::path blob = folder_ / "blobs" / remote.etag;
    const fs::path locks = folder_.parent_path() / ".locks" / folder_.filename();
    for (const fs::path& folder : {blob.parent_path(), link.parent_path(), locks}) create_folder(folder);
    const File lock(locks / (remote.etag + ".lock"), O_WRONLY | O_CREAT);
    // Any other failure means a file system without locks; the checksum still guards the result.
    while (flock(lock.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      check_interrupt();
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
    if (!fs::exists(blob)) {
      const fs::path partial = blob.string() + ".incomplete";
      download(remote, partial, id_ + "/" + file, progress_);
      fs::rename(partial, blob);
    }
    if (fs::exists(link)) return;
    fs::remove(link);  // It may dangle.
    std::error_code no_links;
    fs::create_symlink(fs::path("../../blobs") / remote.etag, link, no_links);
    if (no_links) fs::rename(blob, link);
  }

  std::string id_;
  fs::path folder_;
  ProgressSink progress_;
  std::optional<RemoteFile> unavailable_;  ///< Set once the hub has failed us, after which only the cache is read.
  std::string commit_;
};

}  // namespace

std::unique_ptr<Repository> open_repository(const std::string& name, const ProgressSink& progress) {
  if (fs::is_directory(name)) return std::make_unique<Folder>(name);
  if (fs::exists(name)) {
    throw Error(name, "it is a file, not a folder", "give the folder that holds config.json and the weights");
  }
  static const std::regex hub_id(R"(((?:\w[\w.-]*/)?\w[\w.-]*)(?:@(\w[\w./-]*))?)");
  std::smatch parts;
  if (name.size() > 300 || !std::regex_match(name, parts, hub_id) || name.find("..") != std::string::npos) {
    throw Error(name, "there is no such folder or file, and it is not a Hugging Face id",
                "give a checkpoint's folder, or an id such as facebook/dinov2-small");
  }
  return std::make_unique<HubModel>(parts.str(1), parts[2].matched ? parts.str(2) : "main", progress);
}

}  // namespace unseen
