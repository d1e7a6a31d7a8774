// The token that makes a rank a member. It is never sent: names and proofs are keyed hashes of it.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace tutti::core {

// Raise it whenever an id, a handshake or the shared segment changes.
inline constexpr std::uint64_t kWireVersion = 12;

// `holder` is "a peer" or "the id".
void require_wire_version(std::string_view holder, std::uint64_t version);

using HashKey = std::array<std::uint64_t, 2>;

// SipHash-2-4.
std::uint64_t keyed_hash(const HashKey& key, std::span<const std::byte> message);

std::uint64_t random_word();

class Secret {
 public:
  Secret() = default;
  static Secret random() { return Secret({random_word(), random_word()}); }
  static Secret from_text(std::string_view text);

  std::uint64_t sign(std::string_view purpose, std::uint64_t value = 0) const;
  Secret derive(std::string_view purpose, std::uint64_t value) const;
  // One that only those who know both can work out.
  Secret combined_with(const Secret& other) const {
    return derive("with", other.key_[0]).derive("and", other.key_[1]);
  }
  // Hides this one from those who lack `pad`, which must hide no other. Doing it again undoes it.
  Secret masked_by(const Secret& pad) const { return Secret({key_[0] ^ pad.key_[0], key_[1] ^ pad.key_[1]}); }

 private:
  explicit Secret(const HashKey& key) : key_(key) {}

  HashKey key_{};
};

}  // namespace tutti::core
