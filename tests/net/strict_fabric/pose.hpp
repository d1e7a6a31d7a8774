// The providers that the wrapper can pose as, by their manual pages. STRICT_FABRIC_POSE chooses one.
#pragma once

#include <rdma/fabric.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace tutti::test::strict {

struct Pose {
  std::string_view name;
  const char* provider;
  const char* fabric;
  std::uint32_t address_format;
  int registration_mode;
  // The oldest interface at which it offers RMA.
  std::uint32_t rma_version;
  std::size_t longest_message;
  std::size_t most_parts;
  // cxi reports room for data in a completion, but by default only sends may carry any.
  bool writes_carry_data;
};

inline constexpr int kPinned = FI_MR_ALLOCATED | FI_MR_PROV_KEY;
inline constexpr int kBasic = kPinned | FI_MR_LOCAL | FI_MR_VIRT_ADDR;
// FI_ADDR_CXI, which older headers lack.
inline constexpr std::uint32_t kCxiAddress = 15;

inline constexpr std::array<Pose, 4> kPoses{{
    {"efa", "efa", "efa", FI_ADDR_EFA, kBasic, FI_VERSION(1, 18), SIZE_MAX, 4, true},
    {"verbs", "verbs;ofi_rxm", "IB-0xfe80000000000000", FI_SOCKADDR_IN, kBasic, 0, 1 << 30, 4, true},
    {"cxi", "cxi", "cxi", kCxiAddress, kPinned | FI_MR_ENDPOINT, 0, UINT32_MAX, 1, false},
    {"no_rma", "no_rma", "no_rma", FI_ADDR_EFA, kBasic, UINT32_MAX, 64 << 10, 1, false},
}};

// For a rule whose breach a real provider would not report, or a caller might overlook.
[[noreturn]] inline void breach(const char* rule) {
  std::fprintf(stderr, "the strict fabric saw this: %s\n", rule);
  std::abort();
}

inline const Pose& pose() {
  const char* const name = std::getenv("STRICT_FABRIC_POSE");
  for (const Pose& each : kPoses)
    if (name == nullptr || each.name == name) return each;
  breach("STRICT_FABRIC_POSE names no pose");
}

inline std::size_t most_registrations() {
  const char* const limit = std::getenv("STRICT_FABRIC_REGISTRATIONS");
  return limit != nullptr ? std::strtoul(limit, nullptr, 10) : 100;
}

}  // namespace tutti::test::strict
