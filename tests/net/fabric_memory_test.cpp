// Writes into and out of callers' memory: when it is registered, and what happens once it is freed or given
// back.
#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>

#include <csignal>
#include <cstring>

#include "shm/shared_memory.hpp"
#include "support/strict_fabric.hpp"

namespace tutti::test {
namespace {

using core::kMiB;
using core::kPage;
using Memory = std::span<std::byte>;

// Long enough to be written in place on an adapter.
constexpr std::size_t kBlockBytes = 33 * kPage;
constexpr std::byte kUntouched{0xff};

std::byte byte_of_round(std::size_t index, int round) { return std::byte((index + 7 * round) % 251); }

void fill_for_round(Memory memory, int round) {
  for (std::size_t index = 0; index < memory.size(); ++index) memory[index] = byte_of_round(index, round);
}

bool is_of_round(Memory memory, int round) {
  std::size_t index = 0;
  return std::ranges::all_of(memory, [&](std::byte value) { return value == byte_of_round(index++, round); });
}

Memory map_pages(std::size_t bytes, void* place = nullptr, int file = -1) {
  const int flags =
      (file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED) | (place != nullptr ? MAP_FIXED : 0);
  void* const memory = mmap(place, bytes, PROT_READ | PROT_WRITE, flags, file, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return {static_cast<std::byte*>(memory), bytes};
}

// The kind that tutti_mem_alloc returns.
std::shared_ptr<core::Mapping> map_own_pages(std::size_t bytes) {
  return core::Mapping::of(core::create_shared_file("block", bytes));
}

Memory memory_of(const core::Mapping& mapping) { return {mapping.data(), mapping.size()}; }

// Rank 1 writes and rank 0 reads. Returns whether all has moved.
bool move_some(const Member& self, Memory& rest) {
  const iovec part{rest.data(), rest.size()};
  if (!rest.empty())
    rest = rest.subspan(self.rank == 1 ? self.link(0).write({&part, 1}) : self.link(1).read({&part, 1}));
  return rest.empty();
}

class FabricMemory : public StrictFabric {
 protected:
  void transfer(Member& self, Memory memory) {
    if (self.rank == 1) fill_for_round(memory, ++*round_);
    self.meet();
    Memory rest = memory;
    until([&] { return move_some(self, rest); });
    if (self.rank == 0) {
      EXPECT_TRUE(is_of_round(memory, *round_));
    }
    self.meet();
  }

  // A reader that is late gets frames instead.
  void transfer_in_place(Member& self, strict::Counts& counts, Memory memory) {
    until([&] {
      counts.latest_target = nullptr;
      transfer(self, memory);
      if (self.rank == 0) *was_in_place_ = counts.latest_target == memory.data();
      self.meet();
      return was_in_place_->load();
    });
  }

  // Leaves rank 1 in the middle of a write to rank 0, which has some of its bytes.
  Memory begin_long_write(Member& self, Memory memory) {
    self.join();
    transfer(self, memory.first(1));
    self.stop_serving();
    self.rank == 1 ? fill_for_round(memory, 0) : void(std::ranges::fill(memory, kUntouched));
    Memory rest = memory;
    const auto take_turn = [&](int rank, const std::function<bool()>& is_over) {
      if (self.rank == rank) until([&] { return move_some(self, rest), is_over(); });
      self.meet();
    };
    take_turn(1, [] { return true; });
    take_turn(0, [&] { return self.link(1).is_using_memory(POLLIN); });
    take_turn(1, [&] { return self.link(0).is_using_memory(POLLOUT) || rest.empty(); });
    take_turn(0, [&] { return memory.front() != kUntouched; });
    return rest;
  }

  const Shared<std::atomic<int>> round_;
  const Shared<std::atomic<bool>> was_in_place_;
  const Shared<std::atomic<bool>> has_succeeded_;
};

// The wrapper aborts if a write uses a registration whose pages are no longer at its address.
TEST_F(FabricMemory, AnAddressMayGetNewPages) {
  for (const char* pose : {"verbs", "cxi"})
    members_in_processes(2, [&](Member& self) {
      strict::Counts& counts = pose_as(pose);
      self.join();
      const auto survives = [&](const char* change, Memory memory, const std::function<bool(void*)>& renew) {
        SCOPED_TRACE(change);
        transfer_in_place(self, counts, memory);
        EXPECT_TRUE(renew(memory.data()));
        transfer_in_place(self, counts, memory);
      };
      const auto fresh = [] { return map_pages(kBlockBytes); };
      const auto move_to = [](void* from, void* to, int flags) {
        return mremap(from, kBlockBytes, kBlockBytes, MREMAP_MAYMOVE | MREMAP_FIXED | flags, to) == to;
      };
      survives("munmap", fresh(),
               [](void* at) { return munmap(at, kBlockBytes) == 0 && !map_pages(kBlockBytes, at).empty(); });
      survives("mmap on top", fresh(), [](void* at) { return !map_pages(kBlockBytes, at).empty(); });
      survives("madvise", fresh(), [](void* at) { return madvise(at, kPage, MADV_DONTNEED) == 0; });
      survives("a fork", fresh(), [](void*) { return Child([] {}).expect_success(), true; });
      std::shared_ptr<core::Mapping> own = map_own_pages(kBlockBytes);
      survives("Tutti's own memory is freed", memory_of(*own), [&](void* at) {
        self.stop_serving();
        own.reset();
        return !map_pages(kBlockBytes, at).empty();
      });
      const int file = memfd_create("block", MFD_CLOEXEC);
      ASSERT_EQ(ftruncate(file, kBlockBytes), 0);
      survives("a hole in a file", map_pages(kBlockBytes, nullptr, file), [&](void*) {
        return fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, kBlockBytes) == 0;
      });
      // The sanitizers follow neither mremap nor the heap of the C library.
      if (kSanitized) return;
      survives("shmat on top", fresh(), [](void* at) {
        const int segment = shmget(IPC_PRIVATE, kBlockBytes, 0600);
        const bool is_attached = shmat(segment, at, SHM_REMAP) == at;
        return shmctl(segment, IPC_RMID, nullptr) == 0 && is_attached;
      });
      survives("mremap on top", fresh(), [&](void* at) { return move_to(fresh().data(), at, 0); });
      survives("mremap away", fresh(),
               [&](void* at) { return move_to(at, fresh().data(), MREMAP_DONTUNMAP); });

      // This leaves the heap so much room that it does not move the break again.
      mallopt(M_MMAP_THRESHOLD, 32 * kMiB);
      mallopt(M_TRIM_THRESHOLD, 256 * kMiB);
      void* volatile room = std::malloc(30 * kMiB);
      std::free(room);
      constexpr std::intptr_t kStep = kBlockBytes;
      survives("brk", {static_cast<std::byte*>(sbrk(kStep)), kBlockBytes}, [](void* at) {
        return sbrk(-kStep) == static_cast<std::byte*>(at) + kStep && sbrk(kStep) == at;
      });
      for (int round = 0; round < 3; ++round) {
        std::vector<std::byte> allocated(kBlockBytes + 5);
        transfer_in_place(self, counts, allocated);
        allocated = std::vector<std::byte>();
        malloc_trim(0);
      }
    });
}

TEST_F(FabricMemory, IsRegisteredOnceAndUnpinnedWhenFreed) {
  members_in_processes(2, [&](Member& self) {
    strict::Counts& counts = pose_as("efa");
    self.join();
    std::shared_ptr<core::Mapping> whole = map_own_pages(3 * kBlockBytes);
    const Memory memory = memory_of(*whole).subspan(kBlockBytes + 3, kBlockBytes);
    transfer_in_place(self, counts, memory);
    const std::size_t made = counts.registrations_made;
    for (int round = 0; round < 9; ++round) transfer_in_place(self, counts, memory);
    // A round that goes by frames may add an area.
    EXPECT_LE(counts.registrations_made, made + 1);
    const std::size_t pinned = counts.registered_bytes;
    whole.reset();
    until([&] { return counts.registered_bytes == pinned - kBlockBytes; });
  });
}

TEST_F(FabricMemory, OfTheProgramIsLeftAsItWas) {
  if (kSanitized) GTEST_SKIP() << "the sanitizers do not follow mremap";
  members_in_processes(2, [&](Member& self) {
    strict::Counts& counts = pose_as("verbs");
    self.join();
    const Memory whole = map_pages(3 * kBlockBytes);
    ASSERT_EQ(mprotect(&whole[kBlockBytes], 2 * kBlockBytes, PROT_NONE), 0);
    transfer_in_place(self, counts, whole.first(kBlockBytes));
    // Frames and areas take whole MiB.
    EXPECT_EQ(counts.registered_bytes % kMiB, 0);
    ASSERT_EQ(mprotect(whole.data(), whole.size(), PROT_READ | PROT_WRITE), 0);
    // This fails for a mapping that has been split.
    EXPECT_NE(mremap(whole.data(), whole.size(), 2 * whole.size(), MREMAP_MAYMOVE), MAP_FAILED);
  });
}

TEST_F(FabricMemory, RegistrationsAreBounded) {
  constexpr std::size_t kLockable = 2 * kMiB;
  // The frames of an endpoint take two registrations and 4 MiB.
  for (const auto& [allowed, most_open] : {std::pair{"100", 2 + kLockable / 4 / kBlockBytes}, {"5", 5}})
    members_in_processes(2, [&, allowed = allowed, most_open = most_open](Member& self) {
      const rlimit limit{kLockable, kLockable};
      ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
      setenv("STRICT_FABRIC_REGISTRATIONS", allowed, 1);
      strict::Counts& counts = pose_as("verbs");
      self.join();
      const auto own = map_own_pages(21 * kBlockBytes);
      for (std::size_t round = 0; round < 21; ++round) {
        transfer_in_place(self, counts, memory_of(*own).subspan(round * kBlockBytes, kBlockBytes));
        EXPECT_LE(counts.open_registrations, most_open);
        EXPECT_LE(counts.registered_bytes, 4 * kMiB + kLockable / 4);
      }
    });
}

TEST_F(FabricMemory, ThatExceedsTheCacheStaysRegisteredInPart) {
  constexpr std::size_t kBlocks = 4;
  members_in_processes(2, [&](Member& self) {
    // The cache holds three blocks, and there is no room for an area.
    const rlimit limit{2 * kMiB, 2 * kMiB};
    ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
    strict::Counts& counts = pose_as("verbs");
    self.join();
    const auto own = map_own_pages(kBlocks * kBlockBytes);
    // On a busy machine, registrations may grow old within a round.
    until([&] {
      const std::size_t made = counts.registrations_made;
      for (std::size_t block = 0; block < kBlocks; ++block)
        transfer_in_place(self, counts, memory_of(*own).subspan(block * kBlockBytes, kBlockBytes));
      if (self.rank == 0) *has_succeeded_ = counts.registrations_made - made < kBlocks;
      self.meet();
      return has_succeeded_->load();
    });
  });
}

TEST_F(FabricMemory, AFullCacheLeavesRoomForAnArea) {
  members_in_processes(2, [&](Member& self) {
    const rlimit limit{4 * kMiB, 4 * kMiB};
    ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
    strict::Counts& counts = pose_as("verbs");
    self.join();
    const auto own = map_own_pages(16 * kBlockBytes);
    for (std::size_t block = 0; block < 16; ++block)
      transfer_in_place(self, counts, memory_of(*own).subspan(block * kBlockBytes, kBlockBytes));
    const std::size_t written = counts.bytes_written;
    const Memory too_short_to_offer = map_pages(kBlockBytes / 2);
    until([&] {
      transfer(self, too_short_to_offer);
      if (self.rank == 1) *has_succeeded_ = counts.bytes_written > written;
      self.meet();
      return has_succeeded_->load();
    });
  });
}

TEST_F(FabricMemory, ThatCannotBeRegisteredGoesByFrames) {
  for (const int refused_rank : {0, 1})
    members_in_processes(2, [&](Member& self) {
      if (self.rank == refused_rank) setenv("STRICT_FABRIC_REGISTRATIONS", "2", 1);
      const strict::Counts& counts = pose_as("verbs");
      self.join();
      transfer(self, map_pages(9 * kMiB + 1));
      if (self.rank == refused_rank) {
        EXPECT_GT(counts.registrations_refused, 0);
      }
    });
}

TEST_F(FabricMemory, NoWriteLandsInWhatAReaderHasRecalled) {
  for (const char* pose : {"", "verbs", "cxi"})
    members_in_processes(2, [&](Member& self) {
      if (*pose != '\0') pose_as(pose);
      const Memory memory = map_pages(4 * kMiB);
      Memory rest = begin_long_write(self, memory);
      if (self.rank == 0) {
        self.fabric->recall_memory();
        std::ranges::fill(memory, kUntouched);
      }
      self.meet();
      keep_trying(100ms, [&] { self.rank == 1 ? void(move_some(self, rest)) : self.fabric->progress(); });
      if (self.rank == 0) {
        EXPECT_EQ(std::ranges::count(memory, kUntouched), memory.size());
      }
      self.meet();
    });
}

TEST_F(FabricMemory, NoWriteTakesFromWhatAWriterHasRecalled) {
  members_in_processes(2, [&](Member& self) {
    const Memory memory = map_pages(4 * kMiB);
    Memory rest = begin_long_write(self, memory);
    if (self.rank == 1) {
      self.fabric->recall_memory();
      fill_for_round(memory, 1);
    }
    self.meet();
    keep_trying(100ms, [&] { self.rank == 1 ? self.fabric->progress() : void(move_some(self, rest)); });
    if (self.rank == 0) {
      EXPECT_TRUE(is_of_round(memory.first(memory.size() - rest.size()), 0));
    }
    self.meet();
    self.fabric->recall_memory();
  });
}

TEST_F(FabricMemory, AReaderSurvivesAWriterThatDiesInTheMiddle) {
  const auto body = [&](Member& self) {
    Memory rest = begin_long_write(self, map_pages(4 * kMiB));
    if (self.rank == 1) pause();
    self.signal(1, SIGKILL);
    keep_trying(100ms, [&] { move_some(self, rest); });
    EXPECT_EQ(self.link(1).is_using_memory(POLLIN), !rest.empty());
  };
  members_in_processes(2, body, 1);
}

// The sender freezes in the middle of its messages, and goes on once the receiver has its buffer back.
TEST_F(FabricMemory, IsLeftAloneAfterATimeoutOrAnAbort) {
  const Shared<std::atomic<pid_t>> sender;
  for (const tutti_status status : {TUTTI_TIMEOUT, TUTTI_ABORTED, TUTTI_TIMEOUT, TUTTI_ABORTED}) {
    const auto body = [&](Comm& comm) {
      std::vector<std::uint8_t> buffer(16 * kMiB + 3, comm.rank());
      if (comm.rank() == 1) *sender = getpid();
      comm.barrier();
      if (comm.rank() == 1) {
        suffer_soon(SIGSTOP);
        EXPECT_THROW(until([&] { return comm.send(buffer, 0), false; }), Error);
        return;
      }
      comm.set_timeout(status == TUTTI_TIMEOUT ? 0.2 : 20);
      const std::jthread aborter([&] {
        std::this_thread::sleep_for(150ms);
        if (status == TUTTI_ABORTED) comm.abort();
      });
      expect_error(
          status, {}, [&] { until([&] { return comm.recv(buffer, 1), false; }); }, 20s);
      std::ranges::fill(buffer, 2);
      ASSERT_EQ(kill(*sender, SIGCONT), 0);
      std::this_thread::sleep_for(200ms);
      EXPECT_EQ(std::ranges::count(buffer, 2), buffer.size());
    };
    in_processes(2, body, {.transport = "fabric"});
  }
}

}  // namespace
}  // namespace tutti::test
