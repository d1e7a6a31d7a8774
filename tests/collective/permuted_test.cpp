// Arrays whose axes lie in memory in any order, alike on all ranks or not.
#include <csignal>
#include <thread>

#include "support/conformance.hpp"

namespace tutti::test {
namespace {

using AxisOrder = std::array<int, 3>;
constexpr AxisOrder kRowMajor{0, 1, 2};
constexpr AxisOrder kRotated{1, 2, 0};
constexpr AxisOrder kReversed{2, 1, 0};

// A rank's words in a cube. `order` lists the axes from the slowest in memory.
struct Cube {
  Cube(int rank, std::size_t side, AxisOrder order) : data(side * side * side) {
    for (std::size_t stride = data.size(); const int axis : order) axes[axis] = {side, stride /= side};
    for (std::size_t index = 0; index < data.size(); ++index) data[place_of(index)] = word_of(rank, index);
  }

  std::size_t place_of(std::size_t index) const {
    const std::size_t side = axes[0].length;
    return index / side / side * axes[0].stride + index / side % side * axes[1].stride +
           index % side * axes[2].stride;
  }
  Words in_row_major_order() const {
    Words words(data.size());
    for (std::size_t index = 0; index < data.size(); ++index) words[index] = data[place_of(index)];
    return words;
  }

  Words data;
  std::array<tutti_axis, 3> axes{};
};

// The shortest side for which the ranks compare their layouts wherever they run.
constexpr std::size_t kSideForAVote = 33;

TEST(Permuted, ResultsAreByLogicalIndex) {
  on_ranks(5, [](Comm& comm) {
    const Stream stream;
    // Each round has a length of its own, since across hosts a difference ends the votes on that length.
    std::size_t side = kSideForAVote;
    for (const AxisOrder odd_order : {kRotated, kReversed, kRowMajor})
      for (const int odd_rank : {0, 2, 3}) {
        const AxisOrder order = comm.rank() == odd_rank ? odd_order : kRotated;
        Cube sum(comm.rank(), ++side, order);
        Cube reduced = sum;
        Cube copy = sum;
        const std::size_t count = sum.data.size();
        comm.on(stream).broadcast_permuted(copy.data, copy.axes, odd_rank);
        comm.on(stream).reduce_permuted(reduced.data, reduced.axes, TUTTI_SUM, 1);
        order == kRowMajor ? comm.all_reduce(sum.data) : comm.all_reduce_permuted(sum.data, sum.axes);
        stream.synchronize();
        EXPECT_TRUE(same(copy.in_row_major_order(), words_of(odd_rank, count)));
        EXPECT_TRUE(same(reduced.in_row_major_order(),
                         comm.rank() == 1 ? sums_of(5, count) : words_of(comm.rank(), count)));
        EXPECT_TRUE(same(sum.in_row_major_order(), sums_of(5, count)));
      }
  });
}

TEST(Permuted, ARootThatRunsAheadMisleadsNobody) {
  on_ranks(3, [](Comm& comm) {
    const Cube rotated(comm.rank(), kSideForAVote, kRotated);
    const Cube reversed(comm.rank(), kSideForAVote, kReversed);
    const Cube plain(comm.rank(), kSideForAVote, kRowMajor);
    const Words wanted = words_of(0, plain.data.size());
    for (int call = 0; call < 108; ++call) {
      // The three digits of a number give each rank its layout. The ranks agree in every other call.
      const int choice = call % 2 == 0 ? 0 : call / 2 / std::array{1, 3, 9}[comm.rank()] % 3;
      Cube cube = *std::array{&rotated, &reversed, &plain}[choice];
      comm.broadcast_permuted(cube.data, cube.axes, 0);
      EXPECT_TRUE(same(cube.in_row_major_order(), wanted)) << call;
    }
  });
}

TEST(Permuted, ARootInRowMajorOrderMayLeaveAtOnce) {
  on_ranks(3, [](Comm& comm) {
    Cube cube(comm.rank(), kSideForAVote, comm.rank() == 0 ? kRowMajor : kRotated);
    comm.broadcast_permuted(cube.data, cube.axes, 0);
    EXPECT_TRUE(same(cube.in_row_major_order(), words_of(0, cube.data.size())));
  });
}

TEST(Permuted, ASleeperWakesForALateRank) {
  on_ranks(3, [](Comm& comm) {
    for (const AxisOrder late_order : {kRotated, kRowMajor}) {
      Cube cube(comm.rank(), kSideForAVote, comm.rank() == 1 ? late_order : kRotated);
      if (comm.rank() == 1) std::this_thread::sleep_for(20ms);
      comm.broadcast_permuted(cube.data, cube.axes, 2);
      EXPECT_TRUE(same(cube.in_row_major_order(), words_of(2, cube.data.size())));
    }
  });
}

TEST(Permuted, ADeadRankEndsTheVote) {
  in_processes(3,
               [](Comm& comm) {
                 Cube cube(comm.rank(), kSideForAVote, kRotated);
                 comm.barrier();
                 if (comm.rank() == 1) suffer(SIGKILL);
                 expect_error(TUTTI_PEER_LOST, {"rank 1 (pid", "all_reduce(count 35937, u32, sum) #2"},
                              [&] { comm.all_reduce_permuted(cube.data, cube.axes); });
               },
               {}, {1});
}

TEST(Permuted, AxesAreChecked) {
  on_ranks(1, [](Comm& comm) {
    Words data(6, 7);
    const auto call = [&](std::vector<tutti_axis> axes) {
      return tutti_all_reduce_permuted(comm.get(), data.data(), axes.data(), static_cast<int>(axes.size()),
                                       TUTTI_U32, TUTTI_SUM);
    };
    expect_status(call({{2, 1}, {3, 3}}), TUTTI_INVALID_ARGUMENT, {"gaps or overlap"});
    expect_status(call({{2, 1}, {3, 1}}), TUTTI_INVALID_ARGUMENT, {"gaps or overlap"});
    expect_status(call({{2, 0}, {3, 1}}), TUTTI_INVALID_ARGUMENT, {"gaps or overlap"});
    expect_status(call({{2, SIZE_MAX}}), TUTTI_INVALID_ARGUMENT, {"128 TiB"});
    expect_status(call(std::vector<tutti_axis>(100, {2, 3})), TUTTI_INVALID_ARGUMENT, {"128 TiB"});
    expect_status(tutti_broadcast_permuted(comm.get(), data.data(), nullptr, 2, TUTTI_U32, 0),
                  TUTTI_INVALID_ARGUMENT, {"NULL"});
    expect_status(tutti_broadcast_permuted(comm.get(), data.data(), nullptr, -1, TUTTI_U32, 0),
                  TUTTI_INVALID_ARGUMENT, {"negative"});
    const std::array<tutti_axis, 2> too_many{{{2, 1}, {4, 2}}};
    expect_error(TUTTI_INVALID_ARGUMENT, {"needs 8"}, [&] { comm.all_reduce_permuted(data, too_many); });
    EXPECT_EQ(call({}), TUTTI_OK);
    EXPECT_EQ(call({{0, 9}, {3, 9}}), TUTTI_OK);
    EXPECT_EQ(call({{2, 1}, {1, 99}, {3, 2}}), TUTTI_OK);
    EXPECT_EQ(data, Words(6, 7));
  });
}

}  // namespace
}  // namespace tutti::test
