#include "unseen/features/cache_folder.h"

#include <cmath>
#include <regex>

#include "unseen/core/digest.h"
#include "unseen/core/format.h"
#include "unseen/core/text.h"

namespace unseen {
namespace {

int64_t read_limit() {
  const std::string text = environment("UNSEEN_CACHE_SIZE").value_or("10 GB");
  if (text == "0") return 0;
  std::smatch parts;
  if (!std::regex_match(text, parts, std::regex(R"( *(\d{1,6}(?:\.\d+)?) *([kmgt])(i)?b? *)", std::regex::icase))) {
    throw Error("UNSEEN_CACHE_SIZE", sformat("'{}' is not a size with its unit", text), "give, say, 500MB or 20GB");
  }
  const size_t power = std::string_view("kmgt").find(folded(parts.str(2))) + 1;
  return std::llround(parse_number(parts.str(1)).value_or(0) * std::pow(parts[3].matched ? 1024 : 1000, power));
}

}  // namespace

CacheFolder::CacheFolder()
    : path_(path_variable("UNSEEN_CACHE_DIR").value_or(user_caches() / "unseen") / "features-1"),
      limit_(read_limit()) {}

std::vector<CacheFolder::Entry> CacheFolder::entries() const {
  static const std::regex ours(R"(([0-9a-f]{64})-([0-9a-f]{64})\.safetensors)");
  std::vector<Entry> found;
  std::error_code gone;
  for (const fs::directory_entry& file : fs::directory_iterator(path_, gone)) {
    const std::string name = file.path().filename();
    std::smatch parts;
    if (!std::regex_match(name, parts, ours)) continue;
    const auto bytes = static_cast<int64_t>(file.file_size(gone));
    if (!gone) found.push_back({file, parts[1], parts[2], bytes, file.last_write_time(gone)});
  }
  std::ranges::sort(found, {}, &Entry::used);
  return found;
}

void CacheFolder::remove_abandoned_drafts() const { remove_drafts(path_, std::chrono::hours(1)); }

fs::path CacheFolder::add(const std::string& shelf, std::string_view content, const std::set<fs::path>& in_use) const {
  std::error_code ignored;
  if (!fs::exists(path_, ignored)) {
    create_folder(path_);
    fs::permissions(path_, fs::perms::owner_all, ignored);  // Features say much about the images.
  }
  remove_abandoned_drafts();
  const std::vector<Entry> present = entries();
  int64_t total = std::ssize(content);
  int64_t needed = total;
  for (const Entry& entry : present) {
    total += entry.bytes;
    if (in_use.contains(entry.path)) needed += entry.bytes;
  }
  if (needed > limit_) {
    throw Error("", sformat("they need more than its limit of {}", byte_size(static_cast<double>(limit_))),
                "raise UNSEEN_CACHE_SIZE");
  }
  for (const Entry& entry : present) {
    if (total <= limit_ || in_use.contains(entry.path)) continue;
    fs::remove(entry.path, ignored);
    total -= entry.bytes;
  }
  fs::path path = path_ / sformat("{}-{}.safetensors", shelf, sha256(content));
  AtomicFile(path).commit_in_haste(content);
  return path;
}

}  // namespace unseen
