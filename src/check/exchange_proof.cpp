#include "check/exchange_proof.hpp"

#include <map>
#include <tuple>

#include "check/clocks.hpp"

namespace tutti::core {
namespace {

// Each region is used again while the other is in flight, and from then on the pattern repeats.
constexpr int kRounds = 2 * kRoundsInFlight;
// Bit k - 1 says that a rank sends round k + 1 before it receives round k.
constexpr unsigned kSendOrders = 1U << (kRounds - 1);

// Ranks are the first actors. A link is one too: it does what it was given in order, but at a time of its
// own.
class ExchangeRun {
 public:
  ExchangeRun(std::span<const ExchangePlan> plans, const Topology& topology,
              std::span<const unsigned> send_orders)
      : topology_(topology), actors_(topology.ranks()) {
    for (int rank = 0; rank < topology.ranks(); ++rank) {
      const ExchangePlan& plan = plans[rank];
      int sent = 0;
      for (int round = 1; round <= kRounds; ++round) {
        while (sent < round + static_cast<int>(send_orders[rank] >> (round - 1) & 1)) {
          unroll(plan.claim, plan.depth, rank, ++sent);
          unroll(plan.send, plan.depth, rank, sent);
        }
        unroll(plan.receive, plan.depth, rank, round);
      }
    }
  }

  // Throws a Refutation.
  void prove() {
    Clocks clocks(static_cast<int>(actors_.size()));
    for (bool advanced = true; advanced;) {
      advanced = false;
      for (int actor = 0; actor < std::ssize(actors_); ++actor)
        for (; is_unfinished(clocks, actor) && perform(clocks, clocks.next_of(actor)); clocks.advance(actor))
          advanced = true;
    }
    Refutation stuck{Property::deadlock, "these steps wait for ever"};
    for (int rank = 0; rank < topology_.ranks(); ++rank)
      if (is_unfinished(clocks, rank)) stuck.steps.push_back(name(clocks.next_of(rank)));
    if (!stuck.steps.empty()) throw Refutation(std::move(stuck));
  }

 private:
  enum class Effect : std::uint8_t { await, raise, read, write };
  // Regions are the numbers from 0.
  enum Counter : std::int8_t { posted = -1, released = -2, given = -3, taken = -4 };
  // What, whose it is, and at which rank it lies.
  using Location = std::tuple<int, int, int>;

  struct Event {
    Effect effect;
    Location location;
    // The count to await, or the round of the data.
    int number;
    const ExchangeStep* step;
    int rank;
    int round;
  };

  struct Region {
    int round = 0;
    std::optional<Access> write;
    std::vector<Access> reads;
  };

  Location seen_by(int viewer, int object, int owner) const {
    return {object, owner, topology_.near(viewer, owner) ? owner : viewer};
  }

  void unroll(std::span<const ExchangeStep> steps, int depth, int rank, int round) {
    using enum ExchangeStep::Action;
    const int region = round % depth;
    for (const ExchangeStep& step : steps) {
      const int peer = step.peer;
      const auto add = [&](int actor, Effect effect, Location location, int number = 0) {
        actors_[actor].push_back({effect, location, number, &step, rank, round});
      };
      // Returns the actor that carries out what this rank does to `peer`.
      const auto actor_for = [&] {
        if (topology_.near(rank, peer)) return rank;
        LinkActor& link =
            links_.try_emplace({rank, peer}, LinkActor{static_cast<int>(actors_.size())}).first->second;
        actors_.resize(std::max<std::size_t>(actors_.size(), link.actor + 1));
        add(rank, Effect::raise, {given, rank, peer});
        add(link.actor, Effect::await, {given, rank, peer}, ++link.requests);
        if (step.action == forward) add(link.actor, Effect::read, {region, rank, rank}, round);
        add(link.actor, Effect::raise, {taken, rank, peer});
        return link.actor;
      };
      switch (step.action) {
        case acquire: add(rank, Effect::await, seen_by(rank, released, peer), round - step.lag); break;
        case write: add(rank, Effect::write, {region, rank, rank}, round); break;
        case forward: add(actor_for(), Effect::write, seen_by(peer, region, rank), round); break;
        case post: add(actor_for(), Effect::raise, seen_by(peer, posted, rank)); break;
        case release: add(actor_for(), Effect::raise, seen_by(peer, released, rank)); break;
        case wait: add(rank, Effect::await, seen_by(rank, posted, peer), round); break;
        case drain:
          if (const auto link = links_.find({rank, peer}); link != links_.end())
            add(rank, Effect::await, {taken, rank, peer}, link->second.requests);
          break;
        case read:
          for (int owner = 0; owner < topology_.ranks(); ++owner)
            add(rank, Effect::read, seen_by(rank, region, owner), round);
      }
    }
    // Links read the caller's own rows too, which it may change once the call has returned.
    if (std::ranges::count(steps, write, &ExchangeStep::action) != 0) require_drains(steps, rank);
  }

  static void require_drains(std::span<const ExchangeStep> steps, int rank) {
    using enum ExchangeStep::Action;
    for (auto step = steps.begin(); step != steps.end(); ++step)
      if ((step->action == forward || (step->action == post && step->peer != rank)) &&
          std::none_of(step, steps.end(),
                       [&](const auto& later) { return later.action == drain && later.peer == step->peer; }))
        throw Refutation{Property::contract,
                         "the send returns while a link still holds its data",
                         {fmt::format("rank {}: {}", rank, step->describe())}};
  }

  bool is_unfinished(const Clocks& clocks, int actor) const {
    return clocks.next_of(actor).step < actors_[actor].size();
  }

  bool perform(Clocks& clocks, Access access) {
    const Event& event = actors_[access.rank][access.step];
    if (event.effect == Effect::raise) counters_[event.location].push_back(clocks.take_snapshot(access.rank));
    if (event.effect == Effect::await && event.number > 0) {
      const std::vector<Clocks::Snapshot>& raises = counters_[event.location];
      if (std::ssize(raises) < event.number) return false;
      clocks.merge(access.rank, raises[event.number - 1]);
    }
    if (event.effect == Effect::read || event.effect == Effect::write) touch(clocks, access, event);
    return true;
  }

  void touch(const Clocks& clocks, Access access, const Event& event) {
    Region& region = regions_[event.location];
    const auto require_order = [&](Access earlier) {
      if (!clocks.knows(access.rank, earlier))
        throw Refutation{
            Property::race,
            fmt::format("nothing orders these uses of a region of rank {}", std::get<1>(event.location)),
            {name(earlier), name(access)}};
    };
    if (region.write) require_order(*region.write);
    if (event.effect == Effect::write) {
      std::ranges::for_each(region.reads, require_order);
      region = {event.number, access, {}};
      return;
    }
    if (region.round != event.number)
      throw Refutation{
          Property::result,
          fmt::format("this step finds round {} of rank {}", region.round, std::get<1>(event.location)),
          {name(access)}};
    region.reads.push_back(access);
  }

  std::string name(Access access) const {
    const Event& event = actors_[access.rank][access.step];
    return fmt::format("rank {}, round {}: {}", event.rank, event.round, event.step->describe());
  }

  struct LinkActor {
    int actor;
    int requests = 0;
  };

  const Topology& topology_;
  std::vector<std::vector<Event>> actors_;
  std::map<std::pair<int, int>, LinkActor> links_;
  std::map<Location, std::vector<Clocks::Snapshot>> counters_;
  std::map<Location, Region> regions_;
};

std::vector<std::vector<unsigned>> schedules_of(int ranks) {
  std::vector<std::vector<unsigned>> schedules;
  for (unsigned common = 0; common < kSendOrders; ++common)
    for (unsigned odd = 0; odd < kSendOrders; ++odd)
      for (int variant = 0; variant < (ranks == 3 ? int{kSendOrders} : 1); ++variant) {
        std::vector<unsigned>& send_orders = schedules.emplace_back(ranks, common);
        if (ranks == 3) send_orders[1] = variant;
        send_orders[ranks <= 3 ? 0 : schedules.size() % ranks] = odd;
      }
  return schedules;
}

}  // namespace

ExchangeVerdict prove_exchange(std::span<const ExchangePlan> plans, const Topology& topology) {
  ExchangeVerdict verdict;
  try {
    for (const std::vector<unsigned>& send_orders : schedules_of(topology.ranks())) {
      ExchangeRun(plans, topology, send_orders).prove();
      ++verdict.schedules;
    }
  } catch (const Refutation& refutation) {
    verdict.refutation = refutation;
  }
  return verdict;
}

ExchangeVerdict prove_exchange(const Topology& topology) {
  if (topology.ranks() > kMostRanksOfAnExchangeProof)
    fail(TUTTI_UNSUPPORTED, "dispatch and combine can be proved for up to {} ranks, not {}",
         kMostRanksOfAnExchangeProof, topology.ranks());
  std::vector<ExchangePlan> plans;
  plans.reserve(topology.ranks());
  for (int rank = 0; rank < topology.ranks(); ++rank) plans.push_back(plan_exchange(topology, rank));
  return prove_exchange(plans, topology);
}

}  // namespace tutti::core
