// All-reduces on one GPU against copies on it, in turns. Alone it runs two ranks as threads, and under a
// launcher one rank for each process.
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <tutti/tutti.hpp>

#include "base/numbers.hpp"
#include "cuda/driver.hpp"
#include "usage.hpp"

namespace {

using namespace tutti::core;
using cuda::driver;

constexpr std::size_t kLargest = 64 * kMiB;
constexpr double kTarget = 0.7;
// Through staging, a rank reads and writes at least as much as two copies of its buffer do.
constexpr int kCopiesPerRank = 2;

class Bench {
 public:
  Bench(const tutti::Communicator& comm, int turns) : comm_(comm), turns_(turns) {}

  void compare(std::size_t bytes) const {
    const std::size_t count = bytes / sizeof(float);
    std::vector<float> values(count);
    for (std::size_t index = 0; index < count; ++index) values[index] = value_of(comm_.rank(), index);
    copy(in_.get(), values.data(), bytes);
    std::vector<double> copies;
    std::vector<double> reductions;
    for (int turn = 0; turn <= turns_; ++turn) {
      copies.push_back(seconds_of([&] { copy(out_.get(), in_.get(), comm_.rank() == 0 ? bytes : 0); }));
      reductions.push_back(seconds_of([&] {
        tutti::check(tutti_all_reduce_async(comm_.get(), in_.get(), out_.get(), count, TUTTI_F32, TUTTI_SUM,
                                            queue_.get(), nullptr));
      }));
    }
    copy(values.data(), out_.get(), bytes);
    drain();
    for (std::size_t index = 0; index < count; ++index) {
      for (int rank = 0; rank < comm_.size(); ++rank) values[index] -= value_of(rank, index);
      if (values[index] != 0)
        throw std::runtime_error(fmt::format("element {} of {} is wrong", index, count));
    }
    if (comm_.rank() == 0) report(bytes, median(copies), median(reductions));
  }

 private:
  using Memory = std::unique_ptr<void, decltype(&tutti_cuda_free)>;

  static float value_of(int rank, std::size_t index) { return static_cast<float>(mix(rank, index) % 4096); }
  // The first turn only warms up.
  static double median(std::vector<double>& times) {
    std::sort(times.begin() + 1, times.end());
    return times[(times.size() + 1) / 2];
  }
  static Memory allocate() {
    void* memory = nullptr;
    tutti::check(tutti_cuda_alloc(&memory, kLargest, 0));
    return {memory, tutti_cuda_free};
  }
  static cuda::StreamHandle create_stream() {
    cuda::Context context = nullptr;
    cuda::StreamHandle stream = nullptr;
    cuda::check(driver().retain_context(&context, 0), "open the GPU");
    cuda::check(driver().push_context(context), "use the GPU");
    cuda::check(driver().create_stream(&stream, cuda::kNonBlockingStream), "create a stream");
    return stream;
  }

  void copy(void* to, const void* from, std::size_t bytes) const {
    if (bytes != 0)
      cuda::check(driver().copy(cuda::address_of(to), cuda::address_of(from), bytes, stream_), "copy");
  }
  void drain() const {
    cuda::Result result = cuda::Result::not_ready;
    for (; result == cuda::Result::not_ready; std::this_thread::yield())
      result = driver().query_stream(stream_);
    cuda::check(result, "wait for the stream");
  }

  // Of one call in a series, until all ranks are done.
  template <class Enqueue>
  double seconds_of(Enqueue enqueue) const {
    drain();
    comm_.barrier();
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < turns_; ++call) enqueue();
    drain();
    comm_.barrier();
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    queue_.synchronize();
    return time.count() / turns_;
  }

  void report(std::size_t bytes, double copy_time, double time) const {
    const double share = comm_.size() * kCopiesPerRank * copy_time / time;
    fmt::print("{:>9} bytes: copy {:8.1f} us, all-reduce {:8.1f} us, {:5.1f}% of the copy's rate{}\n", bytes,
               copy_time * 1e6, time * 1e6, 100 * share,
               bytes != kLargest || comm_.size() != 2 ? ""
               : share >= kTarget                     ? " (meets the target of 70%)"
                                                      : " (misses the target of 70%)");
  }

  const tutti::Communicator& comm_;
  int turns_;
  Memory in_ = allocate();
  Memory out_ = allocate();
  cuda::StreamHandle stream_ = create_stream();
  tutti::Stream queue_ = tutti::Stream::cuda(0, stream_);
};

void run(const tutti::Communicator& comm, int turns) try {
  const Bench bench(comm, turns);
  for (std::size_t bytes = kKiB; bytes <= kLargest; bytes *= 16) bench.compare(bytes);
} catch (...) {
  comm.abort();
  throw;
}

}  // namespace

int main(int count, char** arguments) try {
  if (tutti::bench::helps(count, arguments,
                          "Times an all-reduce on GPU 0 beside a copy, in the given number of "
                          "turns.\nExample: gpu_all_reduce 15"))
    return 0;
  const int turns =
      count > 1 ? std::atoi(arguments[1]) : 15;  // NOLINT(*-err34-c,*-unchecked-string-to-number-conversion)
  if (turns < 1)
    throw std::runtime_error(
        "the argument is the number of turns, and of calls in each; example: gpu_all_reduce 15");
  const auto world = tutti::Communicator::from_env();
  if (world.rank() == 0)
    fmt::print("{} on GPU 0\n", world.size() == 1 ? "2 threads" : fmt::format("{} processes", world.size()));
  if (world.size() != 1) {
    run(world, turns);
    return 0;
  }
  const auto comms = tutti::Communicator::create_all(2);
  auto second = std::async(std::launch::async, run, std::cref(comms[1]), turns);
  run(comms[0], turns);
  second.get();
} catch (const std::exception& error) {
  std::fprintf(stderr, "gpu_all_reduce: %s\n", error.what());
  return 1;
}
