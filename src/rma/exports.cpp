#include "rma/exports.hpp"

#include <map>

#include "base/machine.hpp"
#include "base/stopwatch.hpp"
#include "shm/fd_passing.hpp"

namespace tutti::core {
namespace {

// The exporter answers from a thread of its own, so only one that is suspended takes this long.
constexpr Seconds kLongestAnswer{10};
// A crowded offer drops its oldest callers.
constexpr int kFetches = 4;

struct Export {
  Secret key;
  std::unique_ptr<FileOffer> offer;
};

// Guarded by process_mutex(), which closing a descriptor takes too. A forked child never withdraws its
// parent's exports, since it does not find their allocations.
using Exports = std::map<FileIdentity, Export>;
using Imports = std::map<void*, std::unique_ptr<Mapping>>;

}  // namespace

Secret export_allocation(const Allocation& allocation) {
  const FileIdentity file = allocation.mapping->identity();
  Export made{Secret::random(), nullptr};
  std::unique_lock lock(process_mutex());
  if (const auto known = immortal<Exports>().find(file); known != immortal<Exports>().end())
    return known->second.key;
  lock.unlock();
  made.offer = FileOffer::start_for_copy_of(made.key, allocation.file);
  if (!made.offer) fail_system("listen on a socket");
  made.offer->require_sound();
  lock.lock();
  return immortal<Exports>().try_emplace(file, std::move(made)).first->second.key;
}

void withdraw_allocation(const Allocation& allocation) {
  std::unique_lock lock(process_mutex());
  const auto entry = immortal<Exports>().extract(allocation.mapping->identity());
  lock.unlock();
}

std::span<std::byte> import_allocation(const Secret& key) {
  Stopwatch stopwatch;
  const auto inspect = [&](int pid) {
    if (stopwatch.elapsed() > kLongestAnswer)
      fail(TUTTI_TIMEOUT, "process {}, which exports the memory, has not answered for {} s; is it suspended?",
           pid, kLongestAnswer.count());
  };
  Descriptor file;
  try {
    for (int attempt = 0; attempt < kFetches && !file; ++attempt) file = fetch_file(key, inspect);
  } catch (const OfferOfAnotherUser&) {
    fail(TUTTI_UNSUPPORTED, "another user's process exports the memory; run both as one user");
  }
  if (!file)
    fail(TUTTI_INVALID_ARGUMENT,
         "no process on this host exports memory under this key; it must be neither freed nor withdrawn, and "
         "its process must still run");
  auto mapping = std::make_unique<Mapping>(file, FileIdentity{}, FileRange{0, size_of_file(file)});
  // The last page is the library's own.
  const std::span block(mapping->data(), mapping->size() - kPage);
  const std::lock_guard lock(process_mutex());
  immortal<Imports>().emplace(block.data(), std::move(mapping));
  return block;
}

void close_import(void* memory) {
  std::unique_lock lock(process_mutex());
  const auto entry = immortal<Imports>().extract(memory);
  lock.unlock();
  if (!entry) fail(TUTTI_INVALID_ARGUMENT, "the pointer is not from tutti_mem_import, or is closed already");
}

}  // namespace tutti::core
