// Real sockets seldom stop within a header, so the link here stops after any number of bytes.
#include "net/framed_link.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <numeric>

namespace tutti::test {
namespace {

// Reads back what was written, at most `limit` bytes in each call.
class ShortLink final : public core::Link {
 public:
  explicit ShortLink(std::size_t limit) : limit_(limit) {}

  std::size_t write(std::span<const iovec> parts) override {
    return for_each_byte(parts, limit_, [&](char byte) { bytes_.push_back(byte); });
  }
  std::size_t read(std::span<const iovec> parts) override {
    return for_each_byte(parts, std::min(limit_, bytes_.size()), [&](char& byte) {
      byte = bytes_.front();
      bytes_.pop_front();
    });
  }
  bool drained() override { return true; }
  bool may_deliver() const override { return !bytes_.empty(); }
  void watch(std::vector<pollfd>& /*watched*/, short /*events*/) const override {}
  std::string fault() const override { return ""; }

  int calls = 0;

 private:
  template <class Use>
  std::size_t for_each_byte(std::span<const iovec> parts, std::size_t most, Use use) {
    ++calls;
    std::size_t moved = 0;
    for (const iovec& part : parts)
      for (std::size_t at = 0; at < part.iov_len && moved < most; ++at, ++moved)
        use(static_cast<char*>(part.iov_base)[at]);
    return moved;
  }

  std::size_t limit_;
  std::deque<char> bytes_;
};

using Queue = core::FrameQueue<std::uint64_t>;

// The last has more blocks than one call takes.
constexpr std::array<std::size_t, 6> kBlocksOfFrames{0, 1, 5, 0, 2, 301};
constexpr std::array<std::size_t, 7> kLimits{1, 3, 8, 9, 11, 773, SIZE_MAX};

// Each block is the first three of four bytes, and each header is the length of its body.
void queue_frames(Queue& queue, std::vector<std::uint8_t>& memory) {
  std::uint8_t* next = memory.data();
  for (const std::size_t blocks : kBlocksOfFrames) {
    for (std::size_t block = 0; block < blocks; ++block, next += 4) queue.add({next, 3});
    queue.push(queue.next_body_bytes());
  }
}

std::vector<std::uint8_t> frame_contents() {
  std::vector<std::uint8_t> memory(4 * std::reduce(kBlocksOfFrames.begin(), kBlocksOfFrames.end()));
  for (std::size_t at = 0; at < memory.size(); ++at) memory[at] = at % 4 == 3 ? 0 : 1 + at % 251;
  return memory;
}

TEST(Framing, ResumesScatteredFramesAtAnyByte) {
  for (const std::size_t limit : kLimits) {
    ShortLink link(limit);
    std::vector<std::uint8_t> sent = frame_contents();
    std::vector<std::uint8_t> received(sent.size());
    Queue out;
    Queue in;
    queue_frames(out, sent);
    queue_frames(in, received);
    for (std::uint64_t step = 0; step < in.queued_bytes(); ++step) {
      out.write_to(link);
      ASSERT_TRUE(in.read_from(link));
    }
    EXPECT_EQ(in.moved_frames(), kBlocksOfFrames.size());
    EXPECT_EQ(received, sent) << limit;
  }
}

TEST(Framing, GivesEachHeaderBeforeItsBody) {
  for (const std::size_t limit : kLimits) {
    ShortLink link(limit);
    std::vector<std::uint8_t> sent = frame_contents();
    core::FramedLink<std::uint64_t> frames(link);
    queue_frames(frames.outgoing, sent);
    std::vector<std::uint8_t> received;
    std::vector<std::uint8_t> body;
    for (std::uint64_t step = 0; step < frames.outgoing.queued_bytes(); ++step) {
      frames.flush();
      const std::uint64_t* const bytes = frames.read_header();
      if (bytes == nullptr) continue;
      body.resize(*bytes);
      if (frames.read_body(std::as_writable_bytes(std::span(body))))
        received.insert(received.end(), body.begin(), body.end());
    }
    std::erase(sent, 0);
    EXPECT_EQ(received, sent) << limit;
  }
}

TEST(Framing, MovesAFrameInOneCallAndStopsAtAnUnexpectedHeader) {
  ShortLink link(SIZE_MAX);
  std::array<char, 5> body{};
  Queue out;
  Queue in;
  for (const std::uint64_t header : {7, 8}) {
    out.add({body.data(), body.size()});
    out.push(header);
    in.add({body.data(), body.size()});
    in.push(7);
  }
  out.write_to(link);
  EXPECT_FALSE(in.read_from(link));
  EXPECT_EQ(in.moved_frames(), 1U);
  EXPECT_EQ(link.calls, 3);
}

}  // namespace
}  // namespace tutti::test
