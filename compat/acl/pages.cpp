#include "acl/pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cstring>

#include "host/transfers.hpp"

namespace tutti::compat::acl {
namespace {

// As on the real devices, though any multiple of the page size works here.
constexpr std::size_t kGranularity = 2 << 20;

struct Reservation {
  Reservation(void* first, std::size_t length) : mapping(first), mapped_bytes(length) {}
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation() { munmap(mapping, mapped_bytes); }

  void* const mapping;
  const std::size_t mapped_bytes;
  // The aligned part, which the program sees.
  Range range{};
};

Registry<Reservation>& reservations() {
  static auto* const registry = new Registry<Reservation>("reservation", AfterFork::usable);
  return *registry;
}

void* make_inaccessible(void* fixed, std::size_t bytes) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (fixed != nullptr ? MAP_FIXED : 0);
  void* const mapping = mmap(fixed, bytes, PROT_NONE, flags, -1, 0);
  if (mapping == MAP_FAILED)
    fail(Fault::no_memory, "cannot reserve {} bytes of addresses: {}", bytes, std::strerror(errno));
  return mapping;
}

std::size_t padded(std::size_t bytes) {
  constexpr std::size_t kLargest = std::size_t{1} << 46;
  if (bytes == 0 || bytes > kLargest)
    fail(Fault::bad_value, "the size is {}; it must be 1 byte to 64 TiB", bytes);
  return (bytes + kGranularity - 1) / kGranularity * kGranularity;
}

}  // namespace

Registry<Pages>& physical_pages() {
  static auto* const registry = new Registry<Pages>("handle of physical memory");
  return *registry;
}

void require_reserved(const void* address, std::size_t bytes) {
  if (reservations().find_if(
          [&](const Reservation& reserved) { return reserved.range.holds(address, bytes); }) == nullptr)
    fail(Fault::bad_value, "the {} bytes at {} lie in no range from aclrtReserveMemAddress", bytes, address);
}

}  // namespace tutti::compat::acl

using namespace tutti::compat;
using namespace tutti::compat::acl;

aclError aclrtMemGetAllocationGranularity(aclrtPhysicalMemProp* properties,
                                          aclrtMemGranularityOptions /*option*/, size_t* bytes) {
  return guard([&] {
    require(properties, "properties");
    require(bytes, "bytes") = kGranularity;
  });
}

// The wanted address is only a hint.
aclError aclrtReserveMemAddress(void** addresses, size_t bytes, size_t alignment, void* /*wanted*/,
                                uint64_t /*flags*/) {
  return guard([&] {
    require(addresses, "addresses") = nullptr;
    const std::size_t step = std::bit_ceil(padded(std::max(alignment, kGranularity)));
    std::size_t room = padded(bytes) + step;
    void* first = make_inaccessible(nullptr, room);
    const auto reserved = std::make_shared<Reservation>(first, room);
    reserved->range = {std::align(step, padded(bytes), first, room), padded(bytes)};
    reservations().add(reserved);
    *addresses = first;
  });
}

aclError aclrtReleaseMemAddress(void* addresses) {
  return guard([&] {
    void* const handle = reservations().find_if(
        [&](const Reservation& reserved) { return reserved.range.memory == addresses; });
    if (handle == nullptr) fail(Fault::bad_value, "no reservation begins at {}", addresses);
    if (has_blocks_within(addresses, reservations().find(handle)->range.bytes))
      fail(Fault::misuse, "memory is still mapped there; call aclrtUnmapMem first");
    reservations().take(handle);
  });
}

aclError aclrtMallocPhysical(aclrtDrvMemHandle* pages, size_t bytes, const aclrtPhysicalMemProp* properties,
                             uint64_t /*flags*/) {
  return guard([&] {
    require(pages, "pages") = nullptr;
    const aclrtMemLocation location = require(properties, "properties").location;
    const Device device = location.type == ACL_MEM_LOCATION_TYPE_DEVICE
                              ? device_at(Vendor::acl, static_cast<int>(location.id))
                              : own_device();
    *pages = physical_pages().add(
        std::make_shared<Pages>(Pages{allocate_pages(padded(bytes)), padded(bytes), device}));
  });
}

// Pages that are mapped last until they are unmapped.
aclError aclrtFreePhysical(aclrtDrvMemHandle pages) {
  return guard([&] { physical_pages().take(pages); });
}

aclError aclrtMapMem(void* address, size_t bytes, size_t offset, aclrtDrvMemHandle pages,
                     uint64_t /*flags*/) {
  return guard([&] {
    const auto source = physical_pages().find(pages);
    if (bytes == 0 || offset > source->bytes || bytes > source->bytes - offset)
      fail(Fault::bad_value, "cannot map {} bytes from offset {} of physical memory that has {}", bytes,
           offset, source->bytes);
    if ((reinterpret_cast<std::uintptr_t>(address) | offset) % sysconf(_SC_PAGESIZE) != 0)
      fail(Fault::bad_value, "the address and the offset must be multiples of the page size");
    require_reserved(address, bytes);
    std::byte* const shared = static_cast<std::byte*>(source->memory.get()) + offset;
    add_block({static_cast<std::byte*>(address), bytes, Place::mapped, source->device, shared},
              source->memory);
    // With an old size of 0, this makes a second mapping of the same pages.
    if (mremap(shared, 0, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, address) != MAP_FAILED) return;
    const int cause = errno;
    remove_block(address, Place::mapped, Place::mapped);
    fail(Fault::no_memory, "cannot map the pages: {}", std::strerror(cause));
  });
}

aclError aclrtUnmapMem(void* address) {
  return guard([&] {
    const std::size_t bytes = block_at(address).value_or(Block{}).bytes;
    release(&require(static_cast<std::byte*>(address), "address"), Place::mapped, Place::mapped);
    make_inaccessible(address, bytes);
  });
}
