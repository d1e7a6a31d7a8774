// What a kernel's body sees of the grid. On a processor, the threads of a block run one after another from
// barrier to barrier.
#pragma once

#include <cstring>
#include <type_traits>

#include "cuda/kernels/jobs.hpp"

#ifdef __CUDA_ARCH__
// An array stays in registers only if every index is a constant.
#define TUTTI_UNROLLED _Pragma("unroll")
#define TUTTI_ROLLED _Pragma("unroll 1")
#else
#define TUTTI_UNROLLED
#define TUTTI_ROLLED
#endif

namespace tutti::core::cuda {

inline constexpr unsigned kSharedWords = 256;
// Memory is far away, a peer's all the more, so each thread has several loads under way.
inline constexpr int kLoadsAtOnce = 8;

struct Block {
  // Ends in a barrier.
  template <class Work>
  TUTTI_ANYWHERE void each_thread(Work work) const {
#ifdef __CUDA_ARCH__
    work(threadIdx.x);
    __syncthreads();
#else
    for (unsigned thread = 0; thread < threads; ++thread) work(thread);
#endif
  }

  // One thread works, after a barrier.
  template <class Work>
  TUTTI_ANYWHERE void once(Work work) const {
#ifdef __CUDA_ARCH__
    __syncthreads();
    if (threadIdx.x != 0) return;
#endif
    work();
  }

  // Tests each of the first `count` threads, and ends in a barrier.
  template <class Test>
  TUTTI_ANYWHERE bool all_of(std::size_t count, Test test) const {
#ifdef __CUDA_ARCH__
    return __syncthreads_and(threadIdx.x >= count || test(threadIdx.x)) != 0;
#else
    for (unsigned thread = 0; thread < count; ++thread)
      if (!test(thread)) return false;
    return true;
#endif
  }

  // Among the threads of all blocks.
  TUTTI_ANYWHERE std::size_t worker(unsigned thread) const { return std::size_t{index} * threads + thread; }
  TUTTI_ANYWHERE std::size_t workers() const { return std::size_t{blocks} * threads; }

  TUTTI_ANYWHERE void raise_shared(std::size_t word, int value) const {
#ifdef __CUDA_ARCH__
    atomicMax(shared + word, value);
#else
    if (shared[word] < value) shared[word] = value;
#endif
  }

  unsigned index;
  unsigned blocks;
  unsigned threads;
  int* shared;
};

// For whom memory is ordered. The system includes the host and the other GPUs, and costs microseconds.
enum class Scope : std::uint8_t { gpu, system };

template <Scope kScope = Scope::system>
TUTTI_ANYWHERE std::uint64_t load_acquire(const std::uint64_t* word) {
#ifdef __CUDA_ARCH__
  std::uint64_t value;
  if constexpr (kScope == Scope::gpu)
    asm volatile("ld.acquire.gpu.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
  else
    asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
  return value;
#else
  return __atomic_load_n(word, __ATOMIC_ACQUIRE);
#endif
}

template <Scope kScope = Scope::system>
TUTTI_ANYWHERE void store_release(std::uint64_t* word,  // NOLINT(*-non-const-parameter)
                                  std::uint64_t value) {
#ifdef __CUDA_ARCH__
  if constexpr (kScope == Scope::gpu)
    asm volatile("st.release.gpu.u64 [%0], %1;" : : "l"(word), "l"(value) : "memory");
  else
    asm volatile("st.release.sys.u64 [%0], %1;" : : "l"(word), "l"(value) : "memory");
#else
  __atomic_store_n(word, value, __ATOMIC_RELEASE);
#endif
}

// std::bit_cast is no device function.
template <class To, class From>
TUTTI_ANYWHERE To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class T, int kCount>
struct Lanes {
  T at[kCount];  // NOLINT(*-avoid-c-arrays)
};

// Plain integers of the width of one access, so that the compiler makes it one instruction.
template <std::size_t kBytes>
struct alignas(kBytes) Access {
  using Word = std::conditional_t<(kBytes >= 4), std::uint32_t,
                                  std::conditional_t<kBytes == 2, std::uint16_t, std::uint8_t>>;
  Word words[kBytes / sizeof(Word)];  // NOLINT(*-avoid-c-arrays)
};

template <class T, int kCount>
struct Accesses {
  static constexpr std::size_t kBytes = sizeof(T) * kCount;
  static constexpr std::size_t kWidth = kBytes < kVectorBytes ? kBytes : kVectorBytes;
  static constexpr int kParts = kBytes / kWidth;
  using Part = Access<kWidth>;
  using All = Lanes<Part, kParts>;
};

// `first` counts elements. The address is a multiple of the lanes' size, or of kVectorBytes.
template <class T, int kCount>
TUTTI_ANYWHERE Lanes<T, kCount> load(const std::byte* array, std::size_t first) {
  using In = Accesses<T, kCount>;
  const auto* const from = reinterpret_cast<const typename In::Part*>(array + first * sizeof(T));
  typename In::All parts;
  TUTTI_UNROLLED
  for (int part = 0; part < In::kParts; ++part) parts.at[part] = from[part];
  return bits_as<Lanes<T, kCount>>(parts);
}

template <class T, int kCount>
TUTTI_ANYWHERE void store(const Lanes<T, kCount>& lanes, std::byte* array, std::size_t first) {
  using Out = Accesses<T, kCount>;
  auto* const to = reinterpret_cast<typename Out::Part*>(array + first * sizeof(T));
  const auto parts = bits_as<typename Out::All>(lanes);
  TUTTI_UNROLLED
  for (int part = 0; part < Out::kParts; ++part) to[part] = parts.at[part];
}

TUTTI_ANYWHERE bool is_aligned(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) % kVectorBytes == 0;
}

template <int kCount>
using Width = std::integral_constant<int, kCount>;

// Calls visit(Width, first element) for the share of one of `workers`: whole vectors if the memory is
// aligned, and then single elements.
template <class Element, int kWide = kVectorBytes / sizeof(Element), class Visit>
TUTTI_ANYWHERE void for_share(std::size_t count, bool aligned, std::size_t worker, std::size_t workers,
                              Visit visit) {
  const std::size_t in_vectors = aligned ? count / kWide * kWide : 0;
  TUTTI_ROLLED
  for (std::size_t at = worker * kWide; at < in_vectors; at += workers * kWide) visit(Width<kWide>(), at);
  TUTTI_ROLLED
  for (std::size_t at = in_vectors + worker; at < count; at += workers) visit(Width<1>(), at);
}

}  // namespace tutti::core::cuda
