#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "plan/call_sizes.hpp"
#include "select/selector.hpp"

namespace tutti::test {
namespace {

using namespace core;

constexpr CacheSizes kCaches{kMiB, 32 * kMiB};

class Chooser {
 public:
  Chooser(int ranks, int processors, std::string_view setting = "", CacheSizes caches = kCaches)
      : Chooser({.cluster = Cluster(ranks),
                 .processors = processors,
                 .caches = caches,
                 .staging_bytes = 6 * kMiB},
                setting) {}
  Chooser(const char* hosts, std::string_view setting = "",
          Reproducible reproducible = Reproducible::by_default)
      : Chooser({Cluster::parse(hosts), true, kMaxRanks, kCaches, 6 * kMiB, false}, setting, reproducible) {}

  const Selection& select(Collective collective, std::size_t bytes, tutti_type type = TUTTI_F32) {
    return selector_.select(
        {.collective = collective, .type = static_cast<std::uint8_t>(type), .sharing = Sharing::registered},
        bytes);
  }

 private:
  Chooser(Topology topology, std::string_view setting, Reproducible reproducible = Reproducible::by_default)
      : topology_(std::move(topology)),
        selector_(topology_, 0, parse_preferences(setting), reproducible, Log(LogLevel::off, 0)) {}

  Topology topology_;
  Selector selector_;
};

std::string name(const Choice& choice) {
  if (choice.plan == nullptr) return "none";
  const Outline& outline = choice.plan->outline;
  return fmt::format("{}/{}{}", choice.algorithm->name(), name_of(outline.route),
                     outline.slices > 1 ? " sliced" : "");
}

std::string all_reduce_by(Chooser chooser, std::size_t bytes, tutti_type type = TUTTI_F32) {
  return name(chooser.select(Collective::all_reduce, bytes, type).staged);
}

TEST(Selection, FollowsTheMessageSize) {
  EXPECT_EQ(all_reduce_by({8, 8}, 8), "mesh/line");
  EXPECT_EQ(all_reduce_by({8, 8}, 256), "mesh/staged");
  EXPECT_EQ(all_reduce_by({8, 8}, kMiB), "mesh/staged sliced");
}

TEST(Selection, SavesRoundsWhenRanksOutnumberCores) {
  EXPECT_EQ(all_reduce_by({4, 4}, 4 * kKiB), "mesh/staged sliced");
  EXPECT_EQ(all_reduce_by({4, 2}, 4 * kKiB), "mesh/staged");
  const auto rounds = [](int processors) {
    return Chooser(4, processors).select(Collective::all_gather, 8 * kMiB).staged.geometry.rounds();
  };
  EXPECT_LT(rounds(2), rounds(4));
}

TEST(Selection, UsesWindowsBeyondTheCacheOrBetweenNearCores) {
  const auto on_windows = [](std::size_t bytes, CacheSizes caches) {
    return name(Chooser(2, 2, "", caches).select(Collective::all_to_all, bytes).mapped);
  };
  EXPECT_EQ(on_windows(8, kCaches), "none");
  EXPECT_EQ(on_windows(16 * kMiB, kCaches), "mesh/window");
  EXPECT_FALSE(Chooser(2, 2).select(Collective::all_to_all, 32 * kMiB).mapped.needs_near_peers);
  EXPECT_TRUE(
      Chooser(2, 2, "", {kMiB, kGiB}).select(Collective::all_to_all, 16 * kMiB).mapped.needs_near_peers);
  EXPECT_EQ(on_windows(64 * kKiB, kCaches), "none");
  EXPECT_EQ(name(Chooser(2, 2).select(Collective::all_to_all, 16 * kMiB).mapped_in_place), "none");
}

TEST(Selection, SuitsAMesh) {
  constexpr CacheSizes kMesh{2 * kMiB, 105 * kMiB, 1};
  const auto choice = [](CacheSizes caches, std::size_t bytes) {
    return all_reduce_by({2, 2, "", caches}, bytes);
  };
  EXPECT_EQ(choice(kCaches, 64 * kKiB), "mesh/staged sliced");
  EXPECT_EQ(choice(kMesh, 64 * kKiB), "mesh/staged");
  EXPECT_EQ(choice(kMesh, 16 * kMiB), "mesh/staged sliced");
}

TEST(Selection, ObeysTheSettingWhereItCan) {
  EXPECT_EQ(all_reduce_by({4, 4, "two_shot"}, 8), "two_shot/staged sliced");
  EXPECT_EQ(all_reduce_by({4, 4, "reduce:two_shot"}, 8), "mesh/line");
  EXPECT_EQ(all_reduce_by({4, 4, "two_shot, all_reduce:auto/staged"}, 8), "mesh/staged");
  EXPECT_EQ(all_reduce_by({4, 4, "one_shot/line"}, kMiB), "one_shot/staged");
  EXPECT_EQ(all_reduce_by({"4x4", "ring+nhr"}, kMiB), "ring+nhr/staged sliced");
  EXPECT_EQ(all_reduce_by({"2x2/2x2/2x2", "auto+ring+nb/pipelined"}, 64 * kMiB),
            "mesh+ring+bruck/pipelined/staged sliced");
  for (const char* setting :
       {"fast", "sum:direct", "direct/air", "/", "ring+ring+ring+ring", "ring+", "ring++ring"})
    EXPECT_THROW(parse_preferences(setting), Error) << setting;
}

TEST(Selection, KeepsTheOrderOfSumsUnlessToldOtherwise) {
  const auto keeps_order = [](Chooser&& chooser, Collective collective, std::size_t bytes, tutti_type type) {
    return chooser.select(collective, bytes, type).staged.plan->outline.keeps_order;
  };
  for (const char* hosts : {"2x2", "3+1", "2+3+3", "7x1", "11x3", "2x2/3x2"})
    for (const Collective collective :
         {Collective::all_reduce, Collective::reduce, Collective::reduce_scatter})
      for (const std::size_t bytes : {std::size_t{4}, 64 * kKiB, 64 * kMiB})
        EXPECT_TRUE(keeps_order({hosts}, collective, bytes, TUTTI_BF16)) << hosts << ", " << bytes;
  EXPECT_FALSE(keeps_order({"5x2", "ring"}, Collective::all_reduce, kMiB, TUTTI_F32));
  EXPECT_TRUE(keeps_order({"5x2", "ring", Reproducible::insisted}, Collective::all_reduce, kMiB, TUTTI_F32));
  // Integers have the same sum in any order.
  EXPECT_FALSE(keeps_order({"5x2", "ring", Reproducible::insisted}, Collective::all_reduce, kMiB, TUTTI_I32));
}

TEST(Selection, TalksToFewPeersOnManyHosts) {
  for (const Collective collective :
       {Collective::all_reduce, Collective::all_gather, Collective::broadcast, Collective::barrier}) {
    Chooser chooser("64x2");
    std::set<int> peers;
    for (const Step& step :
         chooser.select(collective, collective == Collective::barrier ? 0 : 64).staged.plan->steps)
      if (step.action == Action::send || step.action == Action::recv) peers.insert(step.peer);
    EXPECT_LE(peers.size(), 12U) << meaning_of(collective).name;
  }
}

// In one call, with partial sums at their own width.
std::size_t bytes_sent_by_rank_0(const Choice& choice, std::size_t bytes, int widening) {
  const CallSizes sizes{bytes, {}, widening};
  std::size_t sent = 0;
  for (std::size_t round = 0; round < choice.geometry.rounds(); ++round)
    for (const Step& step : choice.plan->steps)
      if (step.action == Action::send)
        sent += sizes.moved(step, choice.plan->outline, choice.geometry, round);
  return sent;
}

TEST(Selection, SendsNarrowFloatsAsARingOfThemWould) {
  for (const int ranks : {2, 3, 4, 7, 8, 16, 33, 64, 256}) {
    const std::size_t slice = 16 * kKiB;
    for (const std::size_t bytes : {ranks * slice, ranks * slice * 64}) {
      Chooser chooser(fmt::format("{}x1", ranks).c_str());
      for (const auto& [type, widening] :
           {std::pair(TUTTI_BF16, 2), std::pair(TUTTI_F16, 2), std::pair(TUTTI_F8_E4M3, 4)}) {
        const Choice& choice = chooser.select(Collective::all_reduce, bytes, type).staged;
        EXPECT_TRUE(choice.plan->outline.keeps_order);
        EXPECT_LE(bytes_sent_by_rank_0(choice, bytes, widening), 2 * (ranks - 1) * (bytes / ranks))
            << ranks << " ranks, " << name(choice);
      }
    }
  }
}

TEST(Selection, TakesNoStarForTheFewBytesThatSlicesAreRoundedBy) {
  for (const char* layout : {"3x1", "5x1"}) {
    Chooser chooser(layout);
    const Choice& choice = chooser.select(Collective::all_reduce, 64 * kMiB, TUTTI_BF16).staged;
    EXPECT_LT(bytes_sent_by_rank_0(choice, 64 * kMiB, 2), 105 * kMiB) << name(choice);
  }
}

TEST(Selection, ExchangesOperandsBetweenSmallHostsIfTheirSumsWouldBeLarger) {
  Chooser chooser("4x2");
  const Choice& choice = chooser.select(Collective::all_reduce, 64 * kMiB, TUTTI_F8_E4M3).staged;
  EXPECT_TRUE(choice.plan->outline.keeps_order);
  EXPECT_TRUE(std::ranges::none_of(
      choice.plan->steps, [](const Step& step) { return step.action == Action::send && step.partial; }));
}

// Planning for all ranks would take minutes and gigabytes.
TEST(Selection, HasAPlanForEveryCallOfTheLargestJobs) {
  for (const char* hosts : {"64x256", "16384x1"})
    for (std::size_t index = 0; index < kMeanings.size(); ++index) {
      const auto collective = static_cast<Collective>(index);
      EXPECT_NE(Chooser(hosts)
                    .select(collective, meaning_of(collective).moves_data() ? kMiB : 0, TUTTI_BF16)
                    .staged.plan,
                nullptr);
    }
}

TEST(Lowering, WritesBackAndSwaps) {
  const auto plan_of = [](Collective collective, std::size_t bytes) {
    return Plan(*Chooser(3, 3).select(collective, bytes).staged.plan);
  };
  const Plan two_shot = plan_of(Collective::all_reduce, kMiB);
  const Step& sum = *std::ranges::find(two_shot.steps, Action::reduce, &Step::action);
  EXPECT_EQ(two_shot.destinations(sum, 0)[1], two_shot.sources(sum, 0)[1]);

  // What a rank reads on one lap, it writes on the next.
  const Plan all_to_all = plan_of(Collective::all_to_all, kMiB);
  std::vector<Place> read;
  std::vector<Place> written;
  for (const Step& step : all_to_all.steps) {
    if (step.action != Action::copy) continue;
    if (all_to_all.sources(step, 0)[0].space == Space::cell) read.push_back(all_to_all.sources(step, 0)[0]);
    if (all_to_all.destinations(step, 1)[0].space == Space::cell)
      written.push_back(all_to_all.destinations(step, 1)[0]);
  }
  EXPECT_EQ(read.size(), 2U);
  EXPECT_TRUE(std::ranges::is_permutation(read, written));
}

}  // namespace
}  // namespace tutti::test
