#include "unseen/models/hub_client.h"

#include <fcntl.h>
#include <unistd.h>

#include <regex>
#include <thread>

#include "unseen/core/digest.h"
#include "unseen/core/format.h"
#include "unseen/core/text.h"
#include "unseen/models/http.h"

namespace unseen {
namespace {

constexpr int most_attempts = 4;

std::string endpoint() {
  std::string address = environment("HF_ENDPOINT").value_or("https://huggingface.co");
  while (address.ends_with('/')) address.pop_back();
  return address;
}

std::string token() {
  for (const char* variable : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    if (const auto value = environment(variable)) return std::string(trimmed(*value));
  }
  const fs::path file = path_variable("HF_TOKEN_PATH").value_or(hub_home() / "token");
  return access(file.c_str(), R_OK) == 0 ? std::string(trimmed(read_file(file, 1 << 16))) : "";
}

/// Follows redirects. A HEAD stops at the one that describes the file, since the file host knows no commit.
http::Reply follow(http::Request request) {
  constexpr int most_redirects = 10;
  std::string commit;
  for (int hop = 0; hop <= most_redirects; ++hop) {
    request.token = http::origin(request.url) == http::origin(endpoint()) ? token() : "";
    http::Reply reply = http::send(request);
    commit = reply.headers.emplace("x-repo-commit", commit).first->second;
    const bool described = reply.headers.contains("x-linked-etag") && reply.headers.contains("x-linked-size");
    if (reply.redirect.empty() || (described && !request.receive)) return reply;
    request.url = reply.redirect;
  }
  return {.failure = "it redirects in a circle"};
}

bool is_passing(long status) { return contains(std::array<long, 6>{408, 429, 500, 502, 503, 504}, status); }

void pause_before(int attempt) {
  if (attempt > 0) std::this_thread::sleep_for(std::chrono::milliseconds(100 << attempt));
}

RemoteFile refusal(const http::Reply& reply) {
  const std::string code = reply.header("x-error-code");
  const auto unavailable = [](std::string cause, std::string remedy) {
    return RemoteFile{.cause = std::move(cause), .remedy = std::move(remedy)};
  };
  constexpr const char* check_id = "check the spelling of owner/name; for a private model, set HF_TOKEN";
  if (!reply.failure.empty()) {
    return unavailable("the hub cannot be reached: " + reply.failure,
                       "check HF_ENDPOINT and any proxy, or give a local folder");
  }
  if (code == "GatedRepo") return unavailable("the model is gated", "accept its terms on the hub, and set HF_TOKEN");
  if (code == "RevisionNotFound") return unavailable("the model has no such revision", "check what follows the @");
  if (reply.status == 404 && code != "RepoNotFound") {
    return {.state = RemoteFile::State::absent, .commit = reply.header("x-repo-commit")};
  }
  if (contains(std::array<long, 3>{401, 403, 404}, reply.status)) {
    return unavailable(
        sformat("there is no such folder, and the hub has no such model or keeps it private (HTTP {})", reply.status),
        check_id);
  }
  return unavailable(sformat("the hub answered HTTP {}", reply.status), "try again later");
}

bool is_intact(const RemoteFile& remote, const fs::path& file) {
  const Mapping content = map_file(file);
  if (std::cmp_not_equal(content.size, remote.size)) return false;
  if (remote.etag.size() == 64) return sha256(content.view()) == remote.etag;
  return remote.etag.size() != 40 || git_blob_sha1(content.view()) == remote.etag;
}

}  // namespace

fs::path hub_home() { return path_variable("HF_HOME").value_or(user_caches() / "huggingface"); }

RemoteFile ask_hub(const std::string& repository, const std::string& revision, const std::string& file) {
  const std::string url =
      sformat("{}/{}/resolve/{}/{}", endpoint(), repository, http::escape(revision), http::escape(file));
  http::Reply reply;
  for (int attempt = 0; attempt == 0 || (attempt < most_attempts && is_passing(reply.status)); ++attempt) {
    pause_before(attempt);
    reply = follow({.url = url});
  }
  if (!reply.failure.empty() || reply.status >= 400) return refusal(reply);

  const auto either = [&](const char* linked, const char* plain) {
    return reply.header(reply.headers.contains(linked) ? linked : plain);
  };
  RemoteFile remote = {.state = RemoteFile::State::present,
                       .url = url,
                       .commit = reply.header("x-repo-commit"),
                       .etag = replaced(replaced(either("x-linked-etag", "etag"), "W/", ""), "\"", ""),
                       .size = parse_integer(either("x-linked-size", "content-length")).value_or(-1)};
  // Both become file names in the cache.
  static const std::regex plain_name("[0-9A-Za-z_-]{1,128}");
  if (remote.size < 0 || !std::regex_match(remote.commit, plain_name) || !std::regex_match(remote.etag, plain_name)) {
    return {.cause = "the server's reply lacks the commit, ETag or size of " + file,
            .remedy = "check that HF_ENDPOINT is a Hugging Face hub or a mirror of one"};
  }
  return remote;
}

void download(const RemoteFile& remote, const fs::path& partial, const std::string& title, const ProgressSink& sink) {
  const File file(partial, O_WRONLY | O_CREAT | O_APPEND);
  auto held = static_cast<int64_t>(file.size());
  Progress progress(sink, {.task = "Downloading " + title, .unit = "byte", .total = remote.size, .resumed = held});
  const auto start_over = [&] {
    fs::resize_file(partial, 0);
    progress.advance(-std::exchange(held, 0));
  };
  bool may_hold_stale_bytes = held > 0;
  std::string cause;
  for (int failures = 0; failures < most_attempts; ++failures) {
    pause_before(failures);
    const int64_t offset = held;
    bool first = true;
    const auto receive = [&](long status, std::string_view bytes) {
      if (std::exchange(first, false) && status != 206) start_over();  // The server ignored the range.
      if (held + std::ssize(bytes) > remote.size)
        throw Error(title, "the server sent more than it announced", "try again later");
      file.write(bytes);
      held += std::ssize(bytes);
      progress.advance(std::ssize(bytes));
    };
    const http::Reply reply =
        held < remote.size ? follow({.url = remote.url, .offset = offset, .receive = receive}) : http::Reply();
    if (held >= remote.size) {
      if (is_intact(remote, partial)) return;
      start_over();
      if (std::exchange(may_hold_stale_bytes, false)) continue;
      fs::remove(partial);
      throw Error(title, "the download does not match the hub's checksum",
                  "run again; if it recurs, check the mirror or proxy");
    }
    cause = reply.failure.empty() ? sformat("HTTP {}", reply.status) : reply.failure;
    if (reply.status >= 400 && !is_passing(reply.status)) break;
    if (held > offset) failures = 0;
  }
  throw Error(title, sformat("the download stopped at {} of {}: {}", byte_size(held), byte_size(remote.size), cause),
              "run again; it resumes from there");
}

}  // namespace unseen
