// Seeded programs that mix collectives, messages, groups and host buffers, with no wait between their calls.
#include <deque>
#include <random>

#include "support.hpp"

namespace tutti::test {
namespace {

class RandomProgram {
 public:
  RandomProgram(const Comm& comm, int device, std::uint64_t seed)
      : comm_(comm), stream_(device), random_(seed) {}

  void run(std::size_t steps) {
    // Filling a buffer waits for the stream, so all are filled first.
    for (std::size_t step = 0; step < steps; ++step) plan(step);
    for (const auto& call : calls_) call();
    stream_.queue().synchronize();
    for (std::size_t index = 0; index < results_.size(); ++index)
      EXPECT_TRUE(same(results_[index].read(), results_[index].expected)) << "result " << index;
  }

 private:
  struct Outcome {
    std::function<Words()> read;
    Words expected;
  };

  std::size_t below(std::size_t end) { return random_() % end; }
  // Around the borders of whole messages, stages, rings and outboxes.
  std::size_t any_count() {
    constexpr std::array<std::size_t, 8> kCounts{2, 9, 1280, 8192, 81'920, 131'072, 262'144, 400'000};
    const std::size_t count = kCounts[below(kCounts.size())];
    return count + below(4) - 2;
  }
  std::span<Word> buffer(const Words& contents, Words expected, bool is_on_host = false) {
    if (is_on_host) {
      Words& words = on_host_.emplace_back(contents);
      results_.push_back({[&words] { return words; }, std::move(expected)});
      return words;
    }
    const DeviceWords& words = on_device_.emplace_back(stream_, contents);
    results_.push_back({[&words] { return words.read(); }, std::move(expected)});
    return words.span();
  }

  std::function<void()> plan_all_reduce(std::size_t salt) {
    const std::size_t count = any_count();
    const auto values = buffer(words_of(comm_.rank(), count, salt), sums_of(comm_.size(), count, salt));
    return [this, values] { comm_.all_reduce(values); };
  }

  std::function<void()> plan_broadcast(std::size_t salt) {
    const std::size_t count = any_count();
    const auto root = static_cast<int>(below(comm_.size()));
    const auto values = buffer(words_of(comm_.rank(), count, salt), words_of(root, count, salt));
    return [this, values, root] { comm_.broadcast(values, root); };
  }

  // At a distance of 0, each rank sends to itself. One rank may have its buffers on the host.
  std::function<void(const Group&)> plan_shift(std::size_t salt) {
    const std::size_t count = any_count();
    const auto distance = static_cast<int>(below(comm_.size()));
    const bool is_on_host =
        static_cast<int>(below(3 * static_cast<std::size_t>(comm_.size()))) == comm_.rank();
    const int from = (comm_.rank() + comm_.size() - distance) % comm_.size();
    const Words own = words_of(comm_.rank(), count, salt);
    const auto out = buffer(own, own, is_on_host);
    const auto in = buffer(Words(count), words_of(from, count, salt), is_on_host);
    return [=, this](const Group& group) {
      if (is_on_host) check(tutti_group_use_stream(nullptr));
      comm_.recv(in, from);
      comm_.send(out, (comm_.rank() + distance) % comm_.size());
      group.use(stream_.queue());
    };
  }

  void plan(std::size_t step) {
    std::vector<std::function<void(const Group&)>> parts;
    for (std::size_t part = below(3); part < 3; ++part) {
      const std::size_t salt = 3 * step + part;
      const std::size_t kind = below(4);
      if (kind < 2)
        parts.emplace_back(
            [call = kind == 0 ? plan_all_reduce(salt) : plan_broadcast(salt)](const Group&) { call(); });
      else
        parts.push_back(plan_shift(salt));
    }
    calls_.emplace_back([this, parts] {
      Group group;
      group.use(stream_.queue());
      for (const auto& part : parts) part(group);
      group.end();
    });
  }

  const Comm& comm_;
  const CudaStream stream_;
  std::mt19937_64 random_;
  std::deque<DeviceWords> on_device_;
  std::deque<Words> on_host_;
  std::vector<std::function<void()>> calls_;
  std::vector<Outcome> results_;
};

TEST(Gpu, RandomProgramsGiveTheRightWords) {
  std::uint64_t seed =
      testing::UnitTest::GetInstance()->random_seed() * std::uint64_t{GTEST_FLAG_GET(shuffle)};
  for (const char* words : {"allocations_wait", "reorders", "no_peers", "own_queues"}) {
    const Variable fake("FAKE_CUDA", words);
    // Threads then have a GPU each, share one, or do both.
    const int devices = std::array{8, 1, 2}[++seed % 3];
    SCOPED_TRACE(testing::Message() << words << ", seed " << seed);
    const auto body = [&](Comm& comm) {
      int present = 0;
      check(tutti_cuda_device_count(&present));
      RandomProgram(comm, comm.rank() % std::min(devices, present), seed).run(kSanitized ? 4 : 12);
    };
    on_ranks(3, body, {.staging_bytes = seed % 2 == 0 ? kSmallStaging : 0});
  }
}

}  // namespace
}  // namespace tutti::test
