#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace unseen::http {

struct Request {
  std::string url;
  std::string token;   ///< Sent as a bearer token, if there is one.
  int64_t offset = 0;  ///< The first byte wanted.
  /// Receives the body of a 2xx reply. Without it the request is a HEAD.
  std::function<void(long status, std::string_view bytes)> receive;
};

struct Reply {
  long status = 0;
  std::string failure;                         ///< Why the exchange broke off, if it did.
  std::string redirect;                        ///< As an absolute address.
  std::map<std::string, std::string> headers;  ///< By lower-case name.

  std::string header(const std::string& name) const;
};

/// One exchange. It follows no redirect, so that the caller decides which host sees the token.
Reply send(const Request& request);

/// Scheme, host and port.
std::string origin(const std::string& url);
/// Percent-encodes one segment of a path.
std::string escape(const std::string& segment);

}  // namespace unseen::http
