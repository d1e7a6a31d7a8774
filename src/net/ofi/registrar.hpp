// Registers memory with a domain, by the rules of its provider.
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <optional>
#include <span>
#include <utility>

#include "net/ofi/frame.hpp"
#include "net/ofi/library.hpp"
#include "net/secret.hpp"

namespace tutti::core::ofi {

struct Region {
  void* descriptor() const { return fi_mr_desc(handle.get()); }
  // How a peer names a part of it.
  RemoteMemory share(std::span<const std::byte> part, Notice notice) const {
    return {reinterpret_cast<std::uintptr_t>(part.data()) - origin, fi_mr_key(handle.get()),
            static_cast<std::uint32_t>(part.size()), notice};
  }

  // Null if the provider has refused.
  Handle<fid_mr> handle;
  // The address that peers count from.
  std::uintptr_t origin = 0;
  int error = 0;
};

class Registrar {
 public:
  Registrar(const fi_domain_attr& rules, fid_domain& domain, fid_ep& endpoint)
      : rules_(rules), domain_(domain), endpoint_(endpoint) {}

  // Whether a registration keeps pages, and not addresses. Then it is costly, and counts against `ulimit -l`.
  bool pins_pages() const { return (rules_.mr_mode & (FI_MR_ALLOCATED | FI_MR_LOCAL)) != 0; }
  bool needs_sources_registered() const { return (rules_.mr_mode & FI_MR_LOCAL) != 0; }
  bool binds_to_endpoint() const { return (rules_.mr_mode & FI_MR_ENDPOINT) != 0; }
  // How many registrations the provider handles well, or 0 if it does not say.
  std::size_t best_count() const { return rules_.mr_cnt; }

  Region add(std::span<const std::byte> memory, std::uint64_t access);
  // One that strangers cannot guess.
  std::uint64_t next_key();

 private:
  const fi_domain_attr& rules_;
  fid_domain& domain_;
  fid_ep& endpoint_;
  const Secret keys_ = Secret::random();
  std::uint64_t keys_made_ = 0;
};

// A part of the memory that this process keeps pinned only for speed. All parts together leave room for what
// endpoints cannot do without.
class PinnedShare {
 public:
  // Each has a budget of its own, since neither can make the other give way in another endpoint.
  enum class Use : std::uint8_t { area, cache };

  static std::optional<PinnedShare> take(Use use, std::size_t bytes);

  PinnedShare(PinnedShare&& other) noexcept : use_(other.use_), bytes_(std::exchange(other.bytes_, 0)) {}
  PinnedShare& operator=(PinnedShare&& other) noexcept {
    std::swap(use_, other.use_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~PinnedShare();

 private:
  PinnedShare(Use use, std::size_t bytes) : use_(use), bytes_(bytes) {}

  Use use_;
  std::size_t bytes_;
};

}  // namespace tutti::core::ofi
