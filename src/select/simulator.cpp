#include "select/simulator.hpp"

#include <queue>
#include <unordered_map>
#include <utility>

#include "select/step_costs.hpp"

namespace tutti::core {
namespace {

// More than the deep pool holds, so that a sender which runs ahead has been held up.
constexpr std::size_t kMostPlayedRounds = 48;
constexpr std::size_t kMostPlayedSteps = 2'000'000;
constexpr std::size_t kMostRecordedSteps = 20'000;
constexpr int kMostRecordedRanks = 32;

class Simulation {
 public:
  Simulation(const SimulatedCall& call, const MachineModel& model, const Links& links, Timeline* timeline)
      : call_(call),
        outline_(call.plans.front().outline),
        costs_(call, model, links),
        timeline_(timeline),
        ranks_(call.plans.size()),
        cores_(std::min(call.topology.processors, outline_.ranks)) {
    std::size_t steps = 1;
    for (const Plan& plan : call.plans) steps += plan.steps.size();
    rounds_ = std::min(call.geometry.rounds(),
                       std::clamp<std::size_t>(kMostPlayedSteps / steps, 2, kMostPlayedRounds));
    if (timeline == nullptr) return;
    timeline->ranks = std::min(outline_.ranks, kMostRecordedRanks);
    timeline->rounds =
        std::clamp<std::size_t>(kMostRecordedSteps * outline_.ranks / timeline->ranks / steps, 1, rounds_);
  }

  double finish() && {
    for (int rank = 0; rank < outline_.ranks; ++rank)
      runnable_.emplace(ranks_[rank].now = costs_.entry(), rank);
    while (!runnable_.empty()) {
      const int rank = runnable_.top().second;
      runnable_.pop();
      run(rank);
    }
    double end = 0;
    double halfway = 0;
    for (const Rank& rank : ranks_) {
      if (rank.releases.size() != rounds_) fail(TUTTI_INTERNAL_ERROR, "the simulated plan does not end");
      end = std::max(end, rank.releases.back());
      halfway = std::max(halfway, rank.releases[(rounds_ - 1) / 2]);
    }
    if (rounds_ == call_.geometry.rounds()) return end;
    const double left =
        static_cast<double>(call_.geometry.block_bytes) / call_.geometry.round_bytes - rounds_;
    const std::size_t later_rounds = rounds_ / 2;
    return end + left * (end - halfway) / later_rounds;
  }

 private:
  using Kind = Timeline::Kind;
  using Stamp = std::pair<std::size_t, int>;
  struct Rank {
    double now = 0;
    std::size_t round = 0;
    std::uint32_t step = 0;
    // Of the message that it is putting together.
    std::size_t outgoing_bytes = 0;
    std::vector<std::pair<Stamp, double>> posts;
    std::vector<double> releases;
    // The ranks that wait for its next sign.
    std::vector<int> waiters;
  };
  struct Core {
    double free_at = 0;
    int user = -1;
  };
  struct Arrival {
    double time;
    std::size_t bytes;
  };
  struct Channel {
    std::vector<Arrival> arrivals;
    std::size_t taken = 0;
    // The round and the number of the latest that was taken.
    Stamp latest{};
    double drained_at = 0;
  };

  // A rank keeps its processor until it has to wait. Otherwise a send lets earlier ones use the links first.
  void run(int number) {
    for (Rank& rank = ranks_[number]; rank.round < rounds_;) {
      const Step& step = call_.plans[number].steps[rank.step];
      if (step.action == Action::send && !call_.topology.crowded() && !runnable_.empty() &&
          runnable_.top().first < rank.now)
        return runnable_.emplace(rank.now, number);
      if (const std::optional<int> blocker = try_step(number, step))
        return ranks_[*blocker].waiters.push_back(number);
      rank.step = step.action == Action::release ? 0 : rank.step + 1;
    }
  }

  // Returns whom it waits for.
  std::optional<int> try_step(int number, const Step& step) {
    Rank& rank = ranks_[number];
    const std::size_t bytes = call_.sizes.moved(step, outline_, call_.geometry, rank.round);
    switch (step.action) {
      case Action::acquire: return acquire(number, step.number);
      case Action::wait: return wait_for_post(number, step);
      case Action::await_recv: return receive(number, step);
      case Action::await_send: wait_until(number, channel(number, step.peer).drained_at); break;
      case Action::copy:
      case Action::reduce:
        work(number, step.action == Action::copy ? Kind::copy : Kind::reduce,
             costs_.move(number, step, static_cast<int>(rank.round % 2), bytes), bytes);
        break;
      case Action::send:
        rank.outgoing_bytes += bytes;
        if (step.number == 0) send(number, step.peer, std::exchange(rank.outgoing_bytes, 0));
        break;
      case Action::post:
        rank.posts.emplace_back(Stamp(rank.round, step.number), rank.now);
        wake_waiters_of(rank);
        break;
      case Action::release:
        rank.releases.push_back(rank.now);
        ++rank.round;
        wake_waiters_of(rank);
        break;
      case Action::recv: break;
    }
    return std::nullopt;
  }

  std::optional<int> acquire(int number, std::size_t lag) {
    const std::size_t round = ranks_[number].round;
    if (round < lag) return std::nullopt;
    for (const int peer : call_.topology.neighbours(number)) {
      if (ranks_[peer].releases.size() <= round - lag) return peer;
      wait_until(number, ranks_[peer].releases[round - lag] + costs_.flag());
    }
    return std::nullopt;
  }

  std::optional<int> wait_for_post(int number, const Step& step) {
    const auto& posts = ranks_[step.peer].posts;
    const auto post = std::ranges::lower_bound(posts, Stamp(ranks_[number].round, step.number), {},
                                               &std::pair<Stamp, double>::first);
    if (post == posts.end()) return step.peer;
    wait_until(number, post->second + costs_.flag());
    take_core(number);
    return std::nullopt;
  }

  void send(int from, int to, std::size_t bytes) {
    Rank& rank = ranks_[from];
    work(from, Kind::send, costs_.end_of_message(from, to, bytes), bytes);
    const StepCosts::Passage passage = costs_.transmit(from, to, bytes, rank.now);
    channel(from, to).drained_at = passage.sent;
    channel(from, to).arrivals.push_back({passage.arrived, bytes});
    if (is_recorded(from) && to < timeline_->ranks)
      timeline_->flights.push_back({from, to, rank.now, passage.arrived});
    wake_waiters_of(rank);
  }

  std::optional<int> receive(int number, const Step& step) {
    Channel& link = channel(step.peer, number);
    link.latest = std::max(link.latest, Stamp(ranks_[number].round, 0));
    for (; link.latest.second < step.number; ++link.latest.second) {
      if (link.taken == link.arrivals.size()) return step.peer;
      const Arrival arrival = link.arrivals[link.taken++];
      wait_until(number, arrival.time);
      work(number, Kind::receive, costs_.end_of_message(step.peer, number, arrival.bytes), arrival.bytes);
    }
    return std::nullopt;
  }

  Channel& channel(int from, int to) { return channels_[from * outline_.ranks + to]; }

  void wake_waiters_of(Rank& rank) {
    for (const int waiter : rank.waiters) runnable_.emplace(std::max(rank.now, ranks_[waiter].now), waiter);
    rank.waiters.clear();
  }

  // Ranks that share a core must be switched to, even to look at a flag.
  Core& take_core(int number) {
    Core& core = cores_[number % cores_.size()];
    const bool takes_over = std::exchange(core.user, number) != number && call_.topology.crowded();
    wait_until(number,
               std::max(ranks_[number].now, core.free_at) + (takes_over ? costs_.context_switch() : 0));
    core.free_at = ranks_[number].now;
    return core;
  }

  void work(int number, Kind kind, double duration, std::size_t bytes) {
    Core& core = take_core(number);
    pass(number, kind, core.free_at += duration, bytes);
  }

  void wait_until(int number, double time) { pass(number, Kind::wait, time, 0); }

  bool is_recorded(int number) const {
    return timeline_ != nullptr && number < timeline_->ranks && ranks_[number].round < timeline_->rounds;
  }

  void pass(int number, Kind kind, double until, std::size_t bytes) {
    Rank& rank = ranks_[number];
    if (until <= rank.now) return;
    if (is_recorded(number))
      timeline_->spans.push_back(
          {number, kind, rank.now, until, rank.step, static_cast<std::uint32_t>(rank.round), bytes});
    rank.now = until;
  }

  const SimulatedCall& call_;
  const Outline& outline_;
  StepCosts costs_;
  Timeline* timeline_;
  std::size_t rounds_;
  std::vector<Rank> ranks_;
  std::vector<Core> cores_;
  std::unordered_map<int, Channel> channels_;
  std::priority_queue<std::pair<double, int>, std::vector<std::pair<double, int>>, std::greater<>> runnable_;
};

}  // namespace

double simulate_nanoseconds(const SimulatedCall& call, const MachineModel& model, const Links& links,
                            Timeline* timeline) {
  return Simulation(call, model, links, timeline).finish();
}

}  // namespace tutti::core
