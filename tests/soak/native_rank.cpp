#include "soak/native_rank.hpp"

#include "soak/program.hpp"
#include "soak/witness.hpp"
#include "support/process_state.hpp"
#include "support/recovery.hpp"

namespace tutti::test {
namespace {

class NativeRank {
 public:
  explicit NativeRank(const Trial& trial) : trial_(trial) {}

  void live(const Id& id) {
    std::optional<Comm> world;
    try {
      world.emplace(id, witness_.rank, witness_.ranks);
      witness_.report("joined");
      work(*world);
    } catch (const Error& error) {
      witness_.report("error", error.what());
      if (world && !trial_.at_start_up && witness_.rank != witness_.victim) recover(*world);
    }
    witness_.report_end_of_work();
  }

 private:
  void step(Program& program, const Comm& world) {
    try {
      program.step();
    } catch (const Error&) {
      // The world first, lest its ranks wait for this one while it tidies up.
      world.abort();
      if (testing::Test::HasFailure()) witness_.report("wrong", "see below");
      throw;
    }
    witness_.check(!testing::Test::HasFailure(), "see below");
  }

  void work(const Comm& world) {
    Program program(world, witness_.seed);
    for (std::array<int, 1> is_over{}; is_over[0] == 0; world.all_reduce(is_over, TUTTI_MAX)) {
      for (int count = 0; count < 4; ++count) {
        witness_.stay_away_if_told();
        step(program, world);
      }
      is_over[0] = witness_.is_over() ? 1 : 0;
    }
  }

  void recover(const Comm& world) {
    const Comm rest = carry_on(world, {.timeout_seconds = 5});
    rest.set_timeout(30);
    Program program(rest, witness_.seed + 1);
    for (int count = 0; count < 3; ++count) step(program, rest);
    rest.barrier();
    std::string members;
    for (int rank = 0; rank < witness_.ranks; ++rank)
      if (world.translate_rank(rank, rest) != TUTTI_NO_RANK) members += std::to_string(rank) + ' ';
    witness_.report("shrunk", members);
  }

  const Trial& trial_;
  Witness witness_;
};

}  // namespace

int run_native_rank(const Trial& trial, const Id& id) {
  const auto holdings = [] {
    return std::tuple(open_descriptors(), running_threads(), mapped_segment_bytes(),
                      shared_bytes("tutti-memory", "Size:"));
  };
  NativeRank rank(trial);
  const auto before = holdings();
  rank.live(id);
  EXPECT_TRUE(eventually([&] { return holdings() == before; }, 5s))
      << "descriptors, threads or mappings are left: " << testing::PrintToString(holdings());
  return testing::Test::HasFailure() ? 1 : 0;
}

}  // namespace tutti::test
