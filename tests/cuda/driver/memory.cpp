#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>

#include "base/numbers.hpp"
#include "cuda/per_process.hpp"
#include "fake.hpp"

namespace tutti::fake {
namespace {

using core::kPage;

// Fresh memory holds rubbish, as far as that is cheap.
constexpr std::size_t kMostSpoiled = 1 << 20;
constexpr int kAnyDevice = -1;

enum class Kind : std::uint8_t { device, in_order, imported, pinned, registered };

// The page before memory that can be exported lists the processes that have it open.
using Importers = std::array<std::atomic<pid_t>, kPage / sizeof(pid_t)>;

struct Pool {
  std::uint64_t keeps = 0;
};

struct Export {
  pid_t pid;
  int file;
  std::size_t bytes;
  ino_t inode;
};

ino_t inode_at(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

// Of all devices together, and of pinned memory.
std::size_t capacity() { return is_set("little_memory") ? 256 * core::kMiB : 16 * core::kGiB; }

// Counts the bytes for as long as the result lives.
std::shared_ptr<void> commit(Kind kind, std::size_t bytes) {
  test::Usage& usage = *fake_cuda_usage();
  auto& total = kind == Kind::pinned || kind == Kind::registered ? usage.pinned_bytes : usage.device_bytes;
  require(bytes <= capacity() && total + bytes <= capacity(), Refusal::out_of_memory);
  total += bytes;
  return {nullptr, [&total, bytes](void*) { total -= bytes; }};
}

void wait_as_an_allocation_may() {
  if (is_set("allocations_wait")) synchronize(current_device());
}

std::shared_ptr<std::byte> map(std::size_t bytes, int protection, int file = -1) {
  void* const pages = mmap(nullptr, bytes, protection,
                           file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED, file, 0);
  require(pages != MAP_FAILED, Refusal::out_of_memory);
  return {static_cast<std::byte*>(pages), [bytes](std::byte* mapped) { munmap(mapped, bytes); }};
}

struct Block {
  Importers& importers() const { return *reinterpret_cast<Importers*>(contents - kPage); }

  Kind kind;
  int device;
  std::size_t bytes;
  std::byte* contents;
  std::shared_ptr<std::byte> pages{};
  int file = -1;
  // The addresses that the caller is given.
  std::shared_ptr<std::byte> facade{};
  std::shared_ptr<void> commitment{};
};

class Blocks {
 public:
  DeviceAddress add(Block block) {
    if (block.kind != Kind::imported) block.commitment = commit(block.kind, block.bytes);
    block.facade = block.kind == Kind::pinned ? block.pages : map(block.bytes + kPage, PROT_NONE);
    const std::lock_guard lock(mutex_);
    return by_address_.emplace(address_of(block.facade.get()), block).first->first;
  }

  Block take(DeviceAddress address, Kind kind) {
    const std::lock_guard lock(mutex_);
    const auto entry = by_address_.find(address);
    require(entry != by_address_.end() && entry->second.kind == kind, Refusal::invalid_value);
    return std::move(by_address_.extract(entry).mapped());
  }

  // With the offset in it.
  std::optional<std::pair<Block, std::size_t>> holding(DeviceAddress address) {
    const std::lock_guard lock(mutex_);
    const auto entry = by_address_.lower_bound(address);
    if (entry == by_address_.end() || address - entry->first >= entry->second.bytes) return std::nullopt;
    return std::pair(entry->second, address - entry->first);
  }

  // 0 if none of the bytes is registered.
  DeviceAddress alias_of(const void* memory, std::size_t bytes = 1) {
    const std::lock_guard lock(mutex_);
    for (const auto& [address, block] : by_address_)
      if (block.kind == Kind::registered && address_of(memory) < address_of(block.contents) + block.bytes &&
          address_of(block.contents) < address_of(memory) + bytes)
        return address + (address_of(memory) - address_of(block.contents));
    return 0;
  }

  // Of all kinds, so that any leak shows.
  std::size_t bytes_in_use() {
    const std::lock_guard lock(mutex_);
    std::size_t bytes = 0;
    for (const auto& [address, block] : by_address_) bytes += block.bytes;
    return bytes;
  }

 private:
  std::mutex mutex_;
  std::map<DeviceAddress, Block, std::greater<>> by_address_;
};

Blocks& blocks() { return of_this_process<Blocks>(); }

DeviceAddress allocate(Kind kind, std::size_t bytes) {
  const int device = current_device().ordinal;
  require_no_capture();
  require(bytes != 0, Refusal::invalid_value);
  require(bytes <= capacity(), Refusal::out_of_memory);
  if (kind != Kind::in_order) wait_as_an_allocation_may();
  const int file = kind == Kind::device ? memfd_create("fake-cuda", MFD_CLOEXEC) : -1;
  const std::size_t lead = file < 0 ? 0 : kPage;
  require(file < 0 || ftruncate(file, static_cast<off_t>(lead + bytes)) == 0, Refusal::out_of_memory);
  const auto pages = map(lead + bytes, PROT_READ | PROT_WRITE, file);
  if (bytes <= kMostSpoiled) std::memset(pages.get() + lead, 0xa5, bytes);
  return blocks().add(
      {kind, kind == Kind::pinned ? kAnyDevice : device, bytes, pages.get() + lead, pages, file});
}

Block release(DeviceAddress address, Kind kind) {
  require_no_capture();
  const std::lock_guard lock(current_device().freeing);
  synchronize(current_device());
  return blocks().take(address, kind);
}

bool swap_importer(const Block& block, pid_t old, pid_t fresh) {
  return std::ranges::any_of(block.importers(), [&](std::atomic<pid_t>& slot) {
    pid_t expected = old;
    return slot.compare_exchange_strong(expected, fresh);
  });
}

}  // namespace

std::byte* resolve(const Device& device, DeviceAddress address, std::size_t bytes) {
  const auto found = blocks().holding(address);
  require(found.has_value(), Refusal::illegal_address);
  const auto& [block, offset] = *found;  // NOLINT(bugprone-unchecked-optional-access)
  require(bytes <= block.bytes - offset && (block.device == kAnyDevice || block.device == device.ordinal ||
                                            (device.peers >> block.device & 1) != 0),
          Refusal::illegal_address);
  return block.contents + offset;
}

void count_access(DeviceAddress address, std::size_t bytes) {
  if (const auto found = blocks().holding(address); found && found->first.device == kAnyDevice)
    fake_cuda_usage()->bus_bytes += bytes;
}

Result cuMemAlloc_v2(DeviceAddress* address, std::size_t bytes) {
  return answer([&] { *address = allocate(Kind::device, bytes); });
}

Result cuMemFree_v2(DeviceAddress address) {
  return answer([&] {
    if (const auto found = blocks().holding(address); found && found->first.kind == Kind::in_order)
      return static_cast<void>(blocks().take(address, Kind::in_order));
    const Block block = release(address, Kind::device);
    close(block.file);
    for (const pid_t importer : block.importers()) {
      if (importer == 0 || kill(importer, 0) != 0) continue;
      fmt::print(stderr, "fake CUDA: memory was freed while process {} had it open\n", importer);
      std::abort();
    }
  });
}

Result cuMemPoolCreate(PoolHandle* pool, const PoolProperties* properties) {
  return answer([&] {
    require(!is_set("no_pools"), Refusal::not_supported);
    require(properties->kind == 1 && properties->location_kind == 1, Refusal::invalid_value);
    *pool = reinterpret_cast<PoolHandle>(&of_this_process<std::array<Pool, 64>>().at(properties->device));
  });
}

Result cuMemPoolSetAttribute(PoolHandle handle, int attribute, void* value) {
  return answer([&] {
    require(attribute == kPoolKeeps || attribute == kPoolMayAddWaits, Refusal::invalid_value);
    if (attribute == kPoolKeeps) reinterpret_cast<Pool*>(handle)->keeps = *static_cast<std::uint64_t*>(value);
  });
}

// What its pool does not keep goes back to the system, and so is allocated anew.
Result cuMemAllocFromPoolAsync(DeviceAddress* address, std::size_t bytes, PoolHandle pool,
                               StreamHandle stream) {
  return answer([&] {
    require(!is_set("no_pools"), Refusal::not_supported);
    if (pool == nullptr || reinterpret_cast<Pool*>(pool)->keeps < bytes)
      ++fake_cuda_usage()->unpooled_allocations;
    *address = allocate(Kind::in_order, bytes);
    enqueue_whole(stream, [](const Device&) {});
  });
}

Result cuMemAllocAsync(DeviceAddress* address, std::size_t bytes, StreamHandle stream) {
  return cuMemAllocFromPoolAsync(address, bytes, nullptr, stream);
}

Result cuMemFreeAsync(DeviceAddress address, StreamHandle stream) {
  return answer(
      [&] { enqueue_whole(stream, [address](const Device&) { blocks().take(address, Kind::in_order); }); });
}

Result cuMemHostAlloc(void** memory, std::size_t bytes, unsigned flags) {
  return answer([&] {
    require(flags == kPortableAndMapped, Refusal::invalid_value);
    *memory = pointer_to(allocate(Kind::pinned, bytes));
  });
}

Result cuMemFreeHost(void* memory) {
  return answer([&] { release(address_of(memory), Kind::pinned); });
}

Result cuMemHostRegister_v2(void* memory, std::size_t bytes, unsigned flags) {
  return answer([&] {
    current_device();
    wait_as_an_allocation_may();
    require(flags == kPortableAndMapped, Refusal::invalid_value);
    require(blocks().alias_of(memory, bytes) == 0, Refusal::already_registered);
    blocks().add({Kind::registered, kAnyDevice, bytes, static_cast<std::byte*>(memory)});
  });
}

Result cuMemHostUnregister(void* memory) {
  return answer([&] { release(blocks().alias_of(memory), Kind::registered); });
}

Result cuMemHostGetDevicePointer_v2(DeviceAddress* address, void* memory, unsigned /*flags*/) {
  return answer([&] { require((*address = blocks().alias_of(memory)) != 0, Refusal::not_registered); });
}

Result cuPointerGetAttribute(void* value, int attribute, DeviceAddress address) {
  return answer([&] {
    const auto found = blocks().holding(address);
    require(found && (attribute == kPointerOnDevice || attribute == kKindOfMemory ||
                      attribute == kOrdinalOfMemory),
            Refusal::invalid_value);
    if (found && attribute == kOrdinalOfMemory) {
      *static_cast<int*>(value) = std::max(found->first.device, 0);
      return;
    }
    if (found && attribute == kKindOfMemory) {
      *static_cast<unsigned*>(value) = found->first.device == kAnyDevice ? 1 : kDeviceMemory;
      return;
    }
    resolve(current_device(), address, 1);
    *static_cast<DeviceAddress*>(value) = address;
  });
}

Result cuMemGetInfo_v2(std::size_t* left, std::size_t* total) {
  return answer([&] { *left = (*total = capacity()) - blocks().bytes_in_use(); });
}

Result cuIpcGetMemHandle(IpcHandle* handle, DeviceAddress address) {
  return answer([&] {
    current_device();
    const auto [block, offset] = blocks().holding(address).value_or(std::pair(Block{}, 1));
    require(offset == 0 && block.kind == Kind::device, Refusal::invalid_value);
    const Export offer{getpid(), block.file, block.bytes,
                       inode_at(fmt::format("/proc/self/fd/{}", block.file))};
    std::memcpy(handle, &offer, sizeof offer);
  });
}

Result cuIpcOpenMemHandle_v2(DeviceAddress* address, IpcHandle handle, unsigned flags) {
  return answer([&] {
    const int device = current_device().ordinal;
    wait_as_an_allocation_may();
    Export offer{};
    std::memcpy(&offer, &handle, sizeof offer);
    require(offer.pid != getpid(), Refusal::invalid_context);
    require(flags == kEnablePeerAccess && !is_set("no_peers"), Refusal::no_peer_access);
    const int file = open(fmt::format("/proc/{}/fd/{}", offer.pid, offer.file).c_str(), O_RDWR | O_CLOEXEC);
    // Its owner may have freed it, and have used the number again.
    const bool is_same = inode_at(fmt::format("/proc/self/fd/{}", file)) == offer.inode;
    if (file >= 0 && !is_same) close(file);
    require(is_same, Refusal::invalid_handle);
    const auto pages = map(kPage + offer.bytes, PROT_READ | PROT_WRITE, file);
    close(file);
    const Block block{Kind::imported, device, offer.bytes, pages.get() + kPage, pages};
    require(swap_importer(block, 0, getpid()), Refusal::out_of_memory);
    *address = blocks().add(block);
  });
}

Result cuIpcCloseMemHandle(DeviceAddress address) {
  return answer([&] { swap_importer(release(address, Kind::imported), getpid(), 0); });
}

}  // namespace tutti::fake
