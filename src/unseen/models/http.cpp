#include "unseen/models/http.h"

#include <curl/curl.h>

#include <array>
#include <memory>

#include "unseen/core/embedded.h"
#include "unseen/core/format.h"
#include "unseen/core/interrupt.h"
#include "unseen/core/text.h"

namespace unseen::http {
namespace {

std::string take(char* owned) {
  const std::unique_ptr<char, decltype(&curl_free)> text(owned, curl_free);
  return text ? text.get() : "";
}

struct Exchange {
  const Request* request = nullptr;
  CURL* curl = nullptr;
  Reply reply;
  std::exception_ptr thrown;  ///< Carried past libcurl's C frames.
};

size_t on_header(char* data, size_t /*one*/, size_t size, Exchange* exchange) {
  const std::string_view line(data, size);
  if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    exchange->reply.headers[replaced(folded(line.substr(0, colon)), " ", "-")] = trimmed(line.substr(colon + 1));
  }
  return size;
}

size_t on_body(char* data, size_t /*one*/, size_t size, Exchange* exchange) {
  long status = 0;
  curl_easy_getinfo(exchange->curl, CURLINFO_RESPONSE_CODE, &status);
  try {
    if (status / 100 == 2) exchange->request->receive(status, {data, size});
    return size;
  } catch (...) {
    exchange->thrown = std::current_exception();
    return 0;
  }
}

int on_tick(void*, curl_off_t, curl_off_t, curl_off_t, curl_off_t) { return stop_requested ? 1 : 0; }

}  // namespace

std::string Reply::header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }

Reply send(const Request& request) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = handle.get();
  Exchange exchange = {&request, curl};
  std::array<char, CURL_ERROR_SIZE> detail{};
  const auto timeout =
      parse_integer(environment(request.receive ? "HF_HUB_DOWNLOAD_TIMEOUT" : "HF_HUB_ETAG_TIMEOUT").value_or(""));
  const long patience = std::clamp<int64_t>(timeout.value_or(10), 1, 3600);

  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, sformat("unseen/{}", embedded::version).c_str());
  curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "identity");
  curl_easy_setopt(curl, CURLOPT_NOBODY, request.receive ? 0L : 1L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, patience);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, patience);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &exchange);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &exchange);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  if (request.offset > 0) curl_easy_setopt(curl, CURLOPT_RANGE, sformat("{}-", request.offset).c_str());
  if (!request.token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request.token.c_str());
  }
  for (const char* variable : {"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (const auto bundle = environment(variable)) curl_easy_setopt(curl, CURLOPT_CAINFO, bundle->c_str());
  }

  const CURLcode code = curl_easy_perform(curl);
  if (exchange.thrown) std::rethrow_exception(exchange.thrown);
  check_interrupt();
  Reply& reply = exchange.reply;
  if (code != CURLE_OK) reply.failure = detail[0] != '\0' ? detail.data() : curl_easy_strerror(code);
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply.status);
  char* redirect = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) reply.redirect = redirect;
  return reply;
}

std::string origin(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0);
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
    return take(text);
  };
  return sformat("{}://{}:{}", part(CURLUPART_SCHEME), part(CURLUPART_HOST), part(CURLUPART_PORT));
}

std::string escape(const std::string& segment) { return take(curl_easy_escape(nullptr, segment.c_str(), 0)); }

}  // namespace unseen::http
