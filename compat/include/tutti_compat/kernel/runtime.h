/* What kernels and their launches ask of the runtime. CUDA's and HIP's libraries each have their own. */
#pragma once

#if defined(__HIPCC__) || defined(TUTTI_API_IS_HIP)
#include <hip/hip_runtime_api.h>
#define TUTTI_COMPAT_VENDOR for_hip
#else
#include <cuda_runtime_api.h>
#define TUTTI_COMPAT_VENDOR for_cuda
#endif

#pragma GCC visibility push(default)
namespace tutti_compat {
inline namespace TUTTI_COMPAT_VENDOR {

#if defined(__HIPCC__) || defined(TUTTI_API_IS_HIP)
using StreamHandle = hipStream_t;
constexpr int warpSize = 64;
#else
using StreamHandle = cudaStream_t;
constexpr int warpSize = 32;
#endif

extern __thread uint3 threadIdx;
/* They are constant while any of the program's code runs, which lets it keep them in registers. A type with a
 * constructor would not. */
#if defined(__CUDACC__) || defined(__HIPCC__)
extern __thread const uint3 blockIdx, blockDim, gridDim;
#else
extern __thread uint3 blockIdx, blockDim, gridDim;
#endif
/* Threads run in a plain loop up to this x. It drops to 0 when one of them waits. */
extern __thread unsigned end_of_row;

struct Kernel {
  const char* name;
  /* Runs the thread that threadIdx names, and those that follow it up to end_of_row. */
  void (*run)(const void* arguments);
  const void* arguments;
  size_t argument_bytes;
};

/* What stands between the chevrons. The next kernel that this thread calls takes it. */
class Configuration {
 public:
  Configuration(dim3 blocks, dim3 threads, size_t bytes = 0, StreamHandle queue = nullptr);
  Configuration(const Configuration&) = delete;
  Configuration& operator=(const Configuration&) = delete;
  ~Configuration();

  dim3 grid;
  dim3 block;
  size_t shared_bytes;
  StreamHandle stream;
  bool is_cooperative = false;
  bool is_taken = false;
  int status = 0;
  /* A kernel's arguments may launch kernels of their own. */
  Configuration* outer;
};

void submit(const Kernel& kernel) noexcept;
bool add_kernel(const void* address, void (*call)(void** arguments)) noexcept;

/* `initial` is the variable as the program defines it, and also what host code names. */
bool add_symbol(const volatile void* initial, size_t bytes, bool is_managed) noexcept;
/* The copy of the device whose stream this thread serves. */
void* symbol_here(const volatile void* initial);
/* Both belong to this thread of the host, which runs one block at a time. */
void* new_shared_memory(size_t bytes);
void* dynamic_shared_memory();

struct BlockVote {
  unsigned yes;
  unsigned voters;
};
BlockVote sync_block(bool vote);
bool is_cooperative();
void sync_grid();

using Lanes = unsigned long long;
/* The lanes that meet: those of the mask or, without one, those that come to the same line. */
struct Meeting {
  Lanes mask;
  unsigned line;
};
struct Exchange {
  /* What the source gave, or 0 if it took no part. */
  uint64_t value;
  Lanes nonzero;
  Lanes present;
};
Exchange exchange(Meeting meeting, uint64_t value, unsigned source);
/* Lets the lanes that are at earlier lines go first. */
void keep_in_step(unsigned line);

bool is_in_kernel();
/* For each round of a polling loop. It does nothing outside a kernel. */
void pause();
[[noreturn]] void trap(const char* message);
[[noreturn]] void fail_assertion(const char* condition, const char* file, unsigned line,
                                 const char* function);

}  // namespace TUTTI_COMPAT_VENDOR
}  // namespace tutti_compat
#pragma GCC visibility pop
