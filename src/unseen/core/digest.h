#pragma once

#include <string>
#include <string_view>

namespace unseen {

/// In lower-case hexadecimal.
std::string sha256(std::string_view bytes);
/// The name that git gives a file with these bytes.
std::string git_blob_sha1(std::string_view bytes);

}  // namespace unseen
