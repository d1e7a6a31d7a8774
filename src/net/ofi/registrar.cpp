#include "net/ofi/registrar.hpp"

#include <sys/resource.h>

#include <atomic>

namespace tutti::core::ofi {
namespace {

constexpr std::size_t kMostSharedBytes = kGiB;

std::atomic<std::size_t>& shared_bytes(PinnedShare::Use use) {
  static constinit std::atomic<std::size_t> of_areas = 0;
  static constinit std::atomic<std::size_t> of_caches = 0;
  return use == PinnedShare::Use::area ? of_areas : of_caches;
}

}  // namespace

Region Registrar::add(std::span<const std::byte> memory, std::uint64_t access) {
  const std::size_t key_bits = 8 * rules_.mr_key_size;
  const std::uint64_t key = key_bits == 0 || key_bits >= 64 ? next_key() : next_key() >> (64 - key_bits);
  Region region;
  fid_mr* made = nullptr;
  region.error = fi_mr_reg(&domain_, memory.data(), memory.size(), access, 0, key, 0, &made, nullptr);
  if (region.error != 0) return region;
  region.handle.reset(made);
  if ((rules_.mr_mode & FI_MR_VIRT_ADDR) == 0)
    region.origin = reinterpret_cast<std::uintptr_t>(memory.data());
  if (!binds_to_endpoint()) return region;
  region.error = fi_mr_bind(made, &endpoint_.fid, 0);
  if (region.error == 0) region.error = fi_mr_enable(made);
  if (region.error != 0) region.handle.reset();
  return region;
}

std::uint64_t Registrar::next_key() { return keys_.sign("key", keys_made_++); }

std::optional<PinnedShare> PinnedShare::take(Use use, std::size_t bytes) {
  rlimit locked{};
  getrlimit(RLIMIT_MEMLOCK, &locked);
  PinnedShare share(use, bytes);
  if (shared_bytes(use).fetch_add(bytes, std::memory_order_relaxed) + bytes >
      std::min<std::size_t>(kMostSharedBytes, locked.rlim_cur / 4))
    return std::nullopt;
  return share;
}

PinnedShare::~PinnedShare() { shared_bytes(use_).fetch_sub(bytes_, std::memory_order_relaxed); }

}  // namespace tutti::core::ofi
