// What a forked child can and cannot do with the state that it inherits.
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <thread>

#include "support/conformance.hpp"

namespace tutti::test {
namespace {

void expect_refusal(const std::function<void()>& action) {
  expect_error(TUTTI_INVALID_ARGUMENT, {"parent of this forked process"}, action);
}

TEST(Fork, RefusesEveryCallWhileTheParentsThreadsHoldItsLocks) {
  if (kSanitized) GTEST_SKIP() << "the sanitizers cannot follow a fork of busy threads";
  const std::vector<Comm> comms = Comm::create_all(2);
  const SharedArray<Word> memory(5);
  std::array<tutti_window*, 2> windows{};
  Group registration;
  for (const int rank : {0, 1}) comms[rank].register_window(memory, windows[rank]);
  registration.end();
  const Stream stream;
  const Event event;
  const Request request = comms[0].on(stream).signal(1);
  const std::jthread busy([&](const std::stop_token& stop) {
    for (Words data(4001); !stop.stop_requested();) {
      comms[1].send(data, 0);
      comms[0].on(stream).recv(data, 1).wait();
      comms[0].put(std::span(data).first(5), 1, windows[0]);
      stream.record(event);
      comms[0].create_group("alone", std::array{0});
      comms[0].destroy_group("alone");
    }
  });

  for (int forks = 0; forks < 40; ++forks)
    Child([&] {
      alarm(20);
      const Comm& comm = comms[0];
      Words data(5);
      expect_refusal([&] { comm.send(data, 1); });
      expect_refusal([&] { comm.all_reduce(data); });
      expect_refusal([&] { comm.put(data, 1, windows[0]); });
      expect_refusal([&] { comm.deregister_window(windows[0]); });
      expect_refusal([&] { comm.split(0); });
      expect_refusal([&] { comm.group("alone"); });
      expect_refusal([&] { const PremulSum weighted(comm, Word{2}); });
      expect_refusal([&] { request.wait(); });
      expect_refusal([&] { stream.record(event); });
      const Group group;
      expect_refusal([&] { comm.recv(data, 1); });
      EXPECT_EQ(tutti_event_destroy(event.get()) | tutti_request_destroy(request.get()) |
                    tutti_stream_destroy(stream.get()) | tutti_comm_destroy(comm.get()),
                TUTTI_OK);
    }).expect_success();
}

TEST(Fork, BeginsOutsideItsParentsGroup) {
  if (kSanitized) GTEST_SKIP() << "the sanitizers cannot follow a fork of several threads";
  const std::vector<Comm> comms = Comm::create_all(1);
  const SharedArray<Word> memory(5);
  tutti_window* window = nullptr;
  Group group;
  comms[0].register_window(memory, window);
  Child([&] {
    alarm(20);
    // They take the numbers of the descriptors that the registration holds.
    std::array<std::FILE*, 32> files{};
    for (std::FILE*& file : files) file = std::tmpfile();
    const Words in = words_of(0, 3);
    Words out(3);
    Comm::create_all(1).front().all_reduce(in, out);
    EXPECT_EQ(out, in);
    EXPECT_EQ(tutti_group_cancel(), TUTTI_OK);
    expect_status(tutti_group_end(), TUTTI_INVALID_ARGUMENT, {"no group is open"});
    for (std::FILE* file : files) EXPECT_EQ(lseek(fileno(file), 0, SEEK_END), 0);
  }).expect_success();
  group.end();
  EXPECT_NE(window, nullptr);
}

}  // namespace
}  // namespace tutti::test
