// The tcp provider keeps frames in order, so disorder is made here.
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <random>

#include "net/ofi/reorder_buffer.hpp"

namespace tutti::core::ofi {
namespace {

std::byte byte_at(std::size_t offset) { return static_cast<std::byte>(mix(1, offset) >> 40); }

class FabricInbox : public testing::Test {
 protected:
  bool add(std::size_t offset, std::size_t bytes, bool is_in_a_chunk = true) {
    std::vector<std::byte>& frame = frames.emplace_back(sizeof(FrameHeader) + bytes);
    for (std::size_t index = 0; index < bytes; ++index)
      frame[sizeof(FrameHeader) + index] = byte_at(offset + index);
    return inbox.add(kStreamStart + offset, std::span(frame).last(bytes),
                     is_in_a_chunk ? &chunks.emplace_back(Chunk{.data = frame.data()}) : nullptr);
  }

  std::size_t read_and_check(std::size_t limit) {
    // A released chunk is soon overwritten.
    for (; wiped < released.size(); ++wiped) released[wiped]->data[sizeof(FrameHeader)] ^= std::byte{0xff};
    std::vector<std::byte> found(limit);
    const iovec part{found.data(), limit};
    Cursor out({&part, 1});
    inbox.read(out);
    found.resize(limit - out.remaining());
    EXPECT_TRUE(std::ranges::all_of(found, [&](std::byte value) { return value == byte_at(consumed++); }));
    return found.size();
  }

  std::deque<std::vector<std::byte>> frames;
  std::deque<Chunk> chunks;
  std::vector<Chunk*> released;
  ReorderBuffer inbox{released};
  std::size_t consumed = 0;
  std::size_t wiped = 0;
};

TEST_F(FabricInbox, PutsShuffledFramesInOrder) {
  std::mt19937 random(1);
  std::size_t written = 0;
  while (written < 5 * kWindowBytes) {
    std::vector<std::pair<std::size_t, std::size_t>> batch;
    for (; written + kFrameBytes <= consumed + kWindowBytes; written += batch.back().second)
      batch.emplace_back(written, 1 + random() % (random() % 2 == 0 ? 50 : kFrameBytes));
    std::ranges::shuffle(batch, random);
    for (const auto& [offset, bytes] : batch) {
      ASSERT_TRUE(add(offset, bytes, random() % 4 != 0));
      if (random() % 8 == 0) inbox.spill();
      read_and_check(random() % 30'000);
    }
    ASSERT_EQ(inbox.arrived(), static_cast<Position>(kStreamStart + written));
    ASSERT_GT(read_and_check(100'003), 0);
  }
  read_and_check(kWindowBytes);
  EXPECT_EQ(consumed, written);
  EXPECT_EQ(released.size(), chunks.size());
}

TEST_F(FabricInbox, HoldsBackWhatFollowsAGap) {
  ASSERT_TRUE(add(5, 7));
  inbox.spill();
  EXPECT_EQ(released.size(), 1);
  EXPECT_EQ(read_and_check(100), 0);
  ASSERT_TRUE(add(0, 5));
  EXPECT_EQ(read_and_check(100), 12);
}

TEST_F(FabricInbox, RefusesWhatDoesNotFit) {
  ASSERT_TRUE(add(0, 10));
  ASSERT_TRUE(add(20, 10));
  ASSERT_EQ(read_and_check(4), 4);
  EXPECT_FALSE(add(0, 3));
  EXPECT_FALSE(add(9, 2));
  EXPECT_FALSE(add(15, 6));
  EXPECT_FALSE(add(12, 0));
  EXPECT_FALSE(add(kWindowBytes, 5));
  EXPECT_TRUE(add(kWindowBytes, 4));
}

}  // namespace
}  // namespace tutti::core::ofi
