#include "unseen/core/digest.h"

#include <openssl/evp.h>

#include <array>
#include <memory>
#include <span>
#include <stdexcept>

#include "unseen/core/format.h"

namespace unseen {
namespace {

std::string digest(const EVP_MD* algorithm, std::string_view prefix, std::string_view bytes) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> state(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  std::array<unsigned char, EVP_MAX_MD_SIZE> sum{};
  unsigned length = 0;
  if (EVP_DigestInit(state.get(), algorithm) != 1 ||
      EVP_DigestUpdate(state.get(), prefix.begin(), prefix.size()) != 1 ||
      EVP_DigestUpdate(state.get(), bytes.begin(), bytes.size()) != 1 ||
      EVP_DigestFinal(state.get(), sum.data(), &length) != 1) {
    throw std::runtime_error("OpenSSL could not compute a hash");
  }
  std::string hex;
  for (const unsigned char byte : std::span(sum).first(length)) hex += sformat("{:02x}", byte);
  return hex;
}

}  // namespace

std::string sha256(std::string_view bytes) { return digest(EVP_sha256(), "", bytes); }

std::string git_blob_sha1(std::string_view bytes) {
  return digest(EVP_sha1(), sformat("blob {}", bytes.size()) + '\0', bytes);
}

}  // namespace unseen
