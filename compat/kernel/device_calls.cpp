// What device code calls.
#include <cassert>
#include <cstdlib>

#include "host/per_thread.hpp"
#include "kernel/worker.hpp"

using namespace tutti::compat;
using namespace tutti::compat::kernel;

// <cassert> declares it only without NDEBUG.
extern "C" [[noreturn]] void __assert_fail(const char*, const char*, unsigned, const char*) noexcept;

namespace {

// The vendors' compilers refuse such a call, and ours cannot see it.
Worker& worker_for(const char* function) {
  if (Worker::current() == nullptr)
    throw std::logic_error(fmt::format("host code has called {}, which only a kernel may", function));
  return *Worker::current();
}

struct SharedMemory {
  void* add(std::size_t bytes) {
    constexpr std::size_t kAlignment = 1024;
    void* memory = nullptr;
    // It takes any length, so a sanitizer sees the true end.
    if (posix_memalign(&memory, kAlignment, bytes) != 0) throw std::bad_alloc();
    return variables.emplace_back(memory, std::free).get();
  }

  std::vector<std::shared_ptr<void>> variables;
  void* dynamic = nullptr;
};

}  // namespace

namespace tutti_compat {
inline namespace TUTTI_COMPAT_VENDOR {

__thread uint3 threadIdx;
__thread uint3 blockIdx;
__thread uint3 blockDim;
__thread uint3 gridDim;
__thread unsigned end_of_row;

void* new_shared_memory(size_t bytes) { return of_this_thread<SharedMemory>().add(bytes); }

void* dynamic_shared_memory() {
  auto& memory = of_this_thread<SharedMemory>();
  if (memory.dynamic == nullptr) memory.dynamic = memory.add(kMostSharedBytes);
  return memory.dynamic;
}

BlockVote sync_block(bool vote) { return worker_for("a barrier").sync_block(vote); }

bool is_cooperative() { return worker_for("a group").is_cooperative(); }

void sync_grid() { worker_for("a barrier").sync_grid(); }

Exchange exchange(Meeting meeting, uint64_t value, unsigned source) {
  return worker_for("a warp function").exchange(meeting, value, source);
}

void keep_in_step(unsigned line) {
  if (Worker* const worker = Worker::current()) worker->exchange({0, line}, 0, Warp::kNoSource);
}

bool is_in_kernel() { return Worker::current() != nullptr; }

void pause() {
  if (Worker* const worker = Worker::current()) worker->pause();
}

void trap(const char* message) { worker_for("a trap").fail_thread(Fault::trapped, message); }

// On the host the assertion is the program's own, and does what it always does.
void fail_assertion(const char* condition, const char* file, unsigned line, const char* function) {
  if (Worker::current() == nullptr) __assert_fail(condition, file, line, function);
  Worker::current()->fail_thread(Fault::assertion,
                                 fmt::format("{}:{}: Assertion `{}` failed", file, line, condition));
}

}  // namespace TUTTI_COMPAT_VENDOR
}  // namespace tutti_compat
