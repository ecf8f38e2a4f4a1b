#include "collector/code/bytes.h"

#include <absl/strings/escaping.h>

// The newer interface would load the machine's OpenSSL configuration and providers.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include <array>

namespace brick::code {

std::string HashOf(absl::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256_CTX context;
  SHA256_Init(&context);
  SHA256_Update(&context, bytes.data(), bytes.size());
  SHA256_Final(digest.data(), &context);
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), sizeof(uint64_t)});
}

}  // namespace brick::code
