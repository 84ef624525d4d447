#pragma once

#include <optional>
#include <string>

#include "unseen/core/files.h"
#include "unseen/core/progress.h"

namespace unseen {

/// What the hub says of one file, without sending it.
struct RemoteFile {
  enum class State : uint8_t { present, absent, unavailable };

  State state = State::unavailable;
  std::string url;
  std::string commit;  ///< May be empty unless the file is present.
  std::string etag;
  int64_t size = 0;
  std::string cause;   ///< Why it is not present, and
  std::string remedy;  ///< what to do about it.
};

/// Speaks the Hugging Face hub's download protocol to HF_ENDPOINT. The token goes to that origin and to no other.
RemoteFile ask_hub(const std::string& repository, const std::string& revision, const std::string& file);

/// Completes `partial`, which may hold the start of the file, and checks its size and hash.
void download(const RemoteFile& remote, const fs::path& partial, const std::string& title, const ProgressSink& sink);

/// HF_HOME, or its default.
fs::path hub_home();

}  // namespace unseen
