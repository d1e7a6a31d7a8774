// What the tests of the drop-in layer share.
#pragma once

#include <cuda_runtime.h>

#include <future>
#include <numeric>
#include <thread>

#include "support/job.hpp"

// All three vendors' codes of success are 0.
#define EXPECT_OK(call) EXPECT_EQ(static_cast<int>(call), 0)

namespace tutti::test {

using Ints = std::vector<int>;

// Distinct for each rank and position.
inline Ints ints_of(int rank, std::size_t count, std::size_t first = 0) {
  Ints values(count);
  std::iota(values.begin(), values.end(), 1'000'003 * (rank + 1) + static_cast<int>(first));
  return values;
}

inline Ints sum_of(int ranks, std::size_t count, std::size_t first = 0) {
  Ints sum(count);
  for (int rank = 0; rank < ranks; ++rank)
    std::ranges::transform(sum, ints_of(rank, count, first), sum.begin(), std::plus());
  return sum;
}

// What `block` gives for each rank, end to end.
inline Ints joined(int ranks, const std::function<Ints(int)>& block) {
  Ints all;
  for (int rank = 0; rank < ranks; ++rank) std::ranges::copy(block(rank), std::back_inserter(all));
  return all;
}

// All APIs share one runtime, so this serves HCCL too.
class DeviceInts {
 public:
  explicit DeviceInts(const Ints& values) : count_(values.size()) {
    EXPECT_OK(cudaMalloc(&memory_, bytes()));
    std::ranges::copy(values, memory_);
  }
  explicit DeviceInts(std::size_t count) : DeviceInts(Ints(count, -1)) {}
  DeviceInts(const DeviceInts&) = delete;
  DeviceInts& operator=(const DeviceInts&) = delete;
  ~DeviceInts() { EXPECT_OK(cudaFree(memory_)); }

  operator int*() const { return memory_; }
  std::size_t bytes() const { return count_ * sizeof(int); }
  // Waits for nothing, so that it shows what a stream has done so far.
  Ints peek() const { return {memory_, memory_ + count_}; }

 private:
  int* memory_ = nullptr;
  std::size_t count_;
};

class GpuStream {
 public:
  explicit GpuStream(unsigned flags = cudaStreamDefault) {
    EXPECT_OK(cudaStreamCreateWithFlags(&stream_, flags));
  }
  GpuStream(const GpuStream&) = delete;
  GpuStream& operator=(const GpuStream&) = delete;
  ~GpuStream() { EXPECT_OK(cudaStreamDestroy(stream_)); }

  operator cudaStream_t() const { return stream_; }
  Ints result(const DeviceInts& buffer) const {
    EXPECT_OK(cudaStreamSynchronize(stream_));
    return buffer.peek();
  }

 private:
  cudaStream_t stream_ = nullptr;
};

// Holds up a stream until it is opened.
class Gate {
 public:
  explicit Gate(cudaStream_t stream) {
    const auto pass = [](void* opened) {
      std::unique_ptr<std::future<void>>(static_cast<std::future<void>*>(opened))->wait();
    };
    EXPECT_OK(cudaLaunchHostFunc(stream, pass, new std::future(opening_.get_future())));
  }
  void open() { opening_.set_value(); }
  void open_soon() {
    opener_ = std::jthread([this] {
      std::this_thread::sleep_for(30ms);
      open();
    });
  }

 private:
  std::promise<void> opening_;
  std::jthread opener_;
};

inline void in_parallel(int count, const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) threads.emplace_back(body, index);
}

// Polls until `state` gives something other than `busy`.
template <class State>
State once_not(State busy, const std::function<State()>& state) {
  State found = state();
  for (const auto start = Clock::now(); found == busy && Clock::now() - start < 20s; found = state())
    std::this_thread::sleep_for(1ms);
  return found;
}

}  // namespace tutti::test
