#include "net/secret.hpp"

#include <sys/random.h>

#include <bit>
#include <cerrno>
#include <utility>

#include "base/error.hpp"

namespace tutti::core {
namespace {

static_assert(std::endian::native == std::endian::little);

class SipState {
 public:
  explicit SipState(const HashKey& key)
      : v_{key[0] ^ 0x736f6d6570736575U, key[1] ^ 0x646f72616e646f6dU, key[0] ^ 0x6c7967656e657261U,
           key[1] ^ 0x7465646279746573U} {}

  void absorb(std::uint64_t word) {
    v_[3] ^= word;
    run_rounds(2);
    v_[0] ^= word;
  }

  std::uint64_t finish() {
    v_[2] ^= 0xff;
    run_rounds(4);
    return v_[0] ^ v_[1] ^ v_[2] ^ v_[3];
  }

 private:
  void run_rounds(int rounds) {
    const auto add_rotate_xor = [this](int sum, int rotated, int by) {
      v_[sum] += v_[rotated];
      v_[rotated] = std::rotl(v_[rotated], by) ^ v_[sum];
    };
    for (int round = 0; round < rounds; ++round) {
      add_rotate_xor(0, 1, 13);
      add_rotate_xor(2, 3, 16);
      v_[0] = std::rotl(v_[0], 32);
      add_rotate_xor(2, 1, 17);
      add_rotate_xor(0, 3, 21);
      v_[2] = std::rotl(v_[2], 32);
    }
  }

  std::array<std::uint64_t, 4> v_;
};

}  // namespace

void require_wire_version(std::string_view holder, std::uint64_t version) {
  if (version != kWireVersion)
    fail(TUTTI_UNSUPPORTED, "{} has wire version {} and this library {}; use one Tutti release on all ranks",
         holder, version, kWireVersion);
}

std::uint64_t keyed_hash(const HashKey& key, std::span<const std::byte> message) {
  SipState state(key);
  std::uint64_t word = 0;
  for (std::size_t at = 0; at < message.size(); ++at) {
    word |= static_cast<std::uint64_t>(message[at]) << (at % 8 * 8);
    if (at % 8 == 7) state.absorb(std::exchange(word, 0));
  }
  state.absorb(word | message.size() << 56);
  return state.finish();
}

std::uint64_t random_word() {
  std::uint64_t word = 0;
  while (getrandom(&word, sizeof word, 0) != sizeof word)
    if (errno != EINTR) fail_system("get random bytes");
  return word;
}

Secret Secret::from_text(std::string_view text) { return Secret().derive(text, 0); }

std::uint64_t Secret::sign(std::string_view purpose, std::uint64_t value) const {
  const std::string message = fmt::format("{}:{}", purpose, value);
  return keyed_hash(key_, std::as_bytes(std::span(message)));
}

Secret Secret::derive(std::string_view purpose, std::uint64_t value) const {
  return Secret({sign(fmt::format("low {}", purpose), value), sign(fmt::format("high {}", purpose), value)});
}

}  // namespace tutti::core
