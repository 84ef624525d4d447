#include "unseen/core/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>

#include "unseen/core/format.h"
#include "unseen/core/interrupt.h"
#include "unseen/core/text.h"

namespace unseen {
namespace {

Error failure(const fs::path& path, std::string_view action, const std::error_code& code) {
  std::string remedy = "check the path and its permissions";
  if (code == std::errc::no_such_file_or_directory) remedy = "check the path";
  if (code == std::errc::no_space_on_device || code.value() == EDQUOT)
    remedy = "free some space there, or choose another place";
  return {path, sformat("cannot {}: {}", action, code.message()), remedy};
}

Mapping map(const File& file, const fs::path& path, int sharing) {
  const size_t size = file.size();
  if (size == 0) return {};
  void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, sharing | MAP_NORESERVE, file.descriptor(), 0);
  if (address == MAP_FAILED) throw system_failure(path, "map it into memory");
  return {{static_cast<char*>(address), [size](char* data) { munmap(data, size); }}, size};
}

std::array<int64_t, 4> stamp_of(const fs::path& path) {
  struct stat status{};
  stat(path.c_str(), &status);
  return {static_cast<int64_t>(status.st_ino), status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

fs::path unique_path(const fs::path& folder) {
  std::random_device entropy;
  return folder / sformat(".unseen-{:08x}{:08x}.tmp", entropy(), entropy());
}

/// An Error names the file that the draft is for.
void write_draft(const File& draft, const fs::path& path, std::string_view bytes, bool interruptible) {
  try {
    draft.write(bytes, interruptible);
  } catch (const Error& error) {
    throw Error(path, error.cause(), error.remedy());
  }
}

fs::path draft_beside(const fs::path& path) {
  const fs::path folder = fs::absolute(path).parent_path();
  create_folder(folder);
  if (access(folder.c_str(), W_OK) != 0) throw system_failure(path, "write it");
  return unique_path(folder);
}

}  // namespace

Error system_failure(const fs::path& path, std::string_view action) {
  return failure(path, action, {errno, std::generic_category()});
}

Error damaged_file(const fs::path& path) {
  return {path, "it is cut short or damaged", "download or write the file again"};
}

void require_unpackable(const fs::path& path, double bytes) {
  constexpr double largest = 64e9;
  constexpr double best_deflate_ratio = 1032;
  if (bytes > static_cast<double>(fs::file_size(path)) * best_deflate_ratio) throw damaged_file(path);
  if (bytes > largest)
    throw Error(path, sformat("it unpacks to {}; the limit is {}", byte_size(bytes), byte_size(largest)), "split it");
}

void refuse_lfs_pointer(const fs::path& path, std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs")) {
    throw Error(path, "it is a Git LFS pointer, not the file itself", "run `git lfs pull` in its folder");
  }
}

File::File(fs::path path, int flags)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666)) {
  if (descriptor_ < 0) throw system_failure(path_, (flags & O_CREAT) != 0 ? "write it" : "open it");
  struct stat status{};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    throw Error(path_, "it is not a regular file", "give the path of a file");
  }
}

File::~File() { close(descriptor_); }

size_t File::size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) throw system_failure(path_, "read it");
  return status.st_size;
}

void File::write(std::string_view bytes, bool interruptible) const {
  constexpr size_t step = 64 << 20;
  while (!bytes.empty()) {
    if (interruptible) check_interrupt();
    const ssize_t written = ::write(descriptor_, bytes.data(), std::min(bytes.size(), step));
    if (written < 0) throw system_failure(path_, "write it");
    bytes.remove_prefix(written);
  }
}

WatchedFile::WatchedFile(fs::path path) : path_(std::move(path)), stamp_(stamp_of(path_)) {}

void WatchedFile::require_unchanged() const {
  if (const auto now = stamp_of(path_); now[0] == stamp_[0] && now != stamp_)
    throw Error(path_, "it was written to while it was in use", "run this again, on a copy that nothing writes to");
}

Mapping map_file(const fs::path& path) { return map(File(path, O_RDONLY), path, MAP_PRIVATE); }

Mapping map_scratch(size_t size) {
  // Not /tmp, which is often held in memory.
  const fs::path folder = environment("TMPDIR").value_or("/var/tmp");
  const fs::path path = unique_path(folder);
  const File file(path, O_RDWR | O_CREAT | O_EXCL);
  fs::remove(path);
  if (size > 0 && posix_fallocate(file.descriptor(), 0, static_cast<off_t>(size)) != 0) {
    throw Error(folder, sformat("this run needs {} of temporary space, which is not free there", byte_size(size)),
                "set TMPDIR to a larger disk, or use fewer images (--per-class)");
  }
  return map(file, folder, MAP_SHARED);
}

Mapping allocate_bytes(size_t size) {
  constexpr size_t largest_on_heap = 32 << 20;
  return size > largest_on_heap ? map_scratch(size) : Mapping{{new char[size], std::default_delete<char[]>()}, size};
}

std::string read_file(const fs::path& path, size_t limit) {
  const File file(path, O_RDONLY);
  const size_t size = file.size();
  if (size > limit) {
    throw Error(path, sformat("it holds {}, and the limit for such a file is {}", byte_size(size), byte_size(limit)),
                "check that this is the file you meant");
  }
  std::string bytes(size, '\0');
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = read(file.descriptor(), bytes.data() + done, bytes.size() - done);
    if (count < 0) throw system_failure(path, "read it");
    if (count == 0) bytes.resize(done);
    done += count;
  }
  return bytes;
}

std::optional<fs::path> path_variable(const char* name) {
  const std::optional<std::string> value = environment(name);
  if (value && value->starts_with("~/")) return environment("HOME").value_or("~") + value->substr(1);
  return value;
}

fs::path user_caches() {
  return path_variable("XDG_CACHE_HOME").value_or(path_variable("HOME").value_or(".") / ".cache");
}

void create_folder(const fs::path& folder) {
  std::error_code code;
  fs::create_directories(folder, code);
  if (code) throw failure(folder, "create the folder", code);
}

AtomicFile::AtomicFile(const fs::path& path)
    : path_(path), draft_(draft_beside(path)), file_(draft_, O_WRONLY | O_CREAT | O_EXCL) {}

AtomicFile::~AtomicFile() { unlink(draft_.c_str()); }

void AtomicFile::write(std::string_view bytes) { write_draft(file_, path_, bytes, /*interruptible=*/true); }

void AtomicFile::commit() {
  if (fsync(file_.descriptor()) != 0) throw system_failure(path_, "write it");
  rename_draft();
}

void AtomicFile::commit_in_haste(std::string_view bytes) {
  write_draft(file_, path_, bytes, /*interruptible=*/false);
  rename_draft();
}

void AtomicFile::rename_draft() const {
  if (rename(draft_.c_str(), path_.c_str()) != 0) throw system_failure(path_, "write it");
}

void write_file(const fs::path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

void remove_drafts(const fs::path& folder, std::chrono::hours idle) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (!entry.path().filename().string().starts_with(".unseen-") || entry.path().extension() != ".tmp") continue;
    if (idle.count() == 0 || entry.last_write_time(ignored) < fs::file_time_type::clock::now() - idle)
      fs::remove(entry, ignored);
  }
}

void require_writable(const fs::path& path) {
  fs::path folder = fs::absolute(path).parent_path();
  std::error_code ignored;
  while (!fs::exists(folder, ignored)) folder = folder.parent_path();
  if (!fs::is_directory(folder)) throw Error(folder, "it is a file, not a folder", "choose another place to write");
  if (access(folder.c_str(), W_OK) != 0) throw system_failure(folder, "write there");
}

}  // namespace unseen
