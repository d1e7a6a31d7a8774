// Times several ways of making a call in the same processes, batch by batch in turn, so that all meet the
// same machine. A timed iteration writes the input, calls, and reads the output.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <functional>
#include <tutti/tutti.hpp>

#include "base/text.hpp"
#include "cli/bench/issue.hpp"

namespace tutti::bench {

using core::kKiB;
using core::kMiB;

inline constexpr std::array kSizes{std::size_t{8}, kKiB, 8 * kKiB, 64 * kKiB, kMiB, 16 * kMiB, 64 * kMiB};

// Those up to the program's first argument.
inline std::span<const std::size_t> sizes_wanted(int argc, char** argv) {
  const std::size_t largest = argc == 1 ? kSizes.back() : core::parse_bytes(argv[1]).value_or(0);
  if (argc > 2) throw std::runtime_error("too many arguments; see --help");
  if (largest < kSizes.front()) throw std::runtime_error("give the largest size, such as 16M");
  return {kSizes.begin(), std::ranges::upper_bound(kSizes, largest)};
}

class Buffer {
 public:
  explicit Buffer(std::size_t bytes) : pages_(bytes / core::kPage + 1) {}
  std::byte* data() { return reinterpret_cast<std::byte*>(pages_.data()); }

 private:
  struct alignas(core::kPage) Page {
    std::array<std::byte, core::kPage> bytes;
  };
  std::vector<Page> pages_;
};

template <class Data = cli::Workload>
class TimedCall {
 public:
  TimedCall(const Communicator& comm, Data& data, std::function<void()> call)
      : comm_(comm), data_(data), call_(std::move(call)) {
    data_.spoil_output();
    seconds_per_iteration();
    if (data_.count_wrong() != 0) throw std::runtime_error("a result is wrong");
    while (seconds_per_iteration() * iterations_ < kBatchSeconds) iterations_ *= 2;
  }

  static void take_turns(std::initializer_list<TimedCall*> calls) {
    for (int batch = 0; batch < kBatches; ++batch)
      for (TimedCall* timed : calls) timed->times_.push_back(timed->seconds_per_iteration());
  }

  double median_microseconds() {
    std::ranges::sort(times_);
    return times_[times_.size() / 2] * 1e6;
  }

 private:
  static constexpr int kBatches = 7;
  static constexpr double kBatchSeconds = 0.008;

  // On the slowest rank.
  double seconds_per_iteration() {
    comm_.barrier();
    const auto start = std::chrono::steady_clock::now();
    for (int iteration = 0; iteration < iterations_; ++iteration) {
      data_.write_input();
      call_();
      data_.read_output();
    }
    std::array seconds{std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() /
                       iterations_};
    comm_.all_reduce(seconds, TUTTI_MAX);
    return seconds[0];
  }

  const Communicator& comm_;
  Data& data_;
  std::function<void()> call_;
  int iterations_ = 1;
  std::vector<double> times_;
};

}  // namespace tutti::bench
