// The parts of a machine between which a cache line takes longer than within them.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace tutti::core {

enum class DomainKind : std::uint8_t { socket, node, cache };
inline constexpr std::array kDomainKinds{DomainKind::socket, DomainKind::node, DomainKind::cache};
inline constexpr auto kDomainNames = std::to_array<std::string_view>({"sockets", "NUMA nodes", "L3 caches"});

// For a rank that may run in more than one.
inline constexpr std::int16_t kSeveralDomains = -1;

// Where a processor or a rank lies. A node has the kernel's number.
struct Domains {
  std::int16_t& operator[](DomainKind kind) { return numbers[static_cast<std::size_t>(kind)]; }
  std::int16_t operator[](DomainKind kind) const { return numbers[static_cast<std::size_t>(kind)]; }

  std::array<std::int16_t, kDomainKinds.size()> numbers{kSeveralDomains, kSeveralDomains, kSeveralDomains};
};

}  // namespace tutti::core
