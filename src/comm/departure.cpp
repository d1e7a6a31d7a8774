#include "comm/departure.hpp"

#include <cstdlib>
#include <set>

#include "base/interruption.hpp"
#include "base/text.hpp"
#include "bootstrap/launcher/report.hpp"
#include "comm/communicator.hpp"
#include "progress/batch.hpp"

namespace tutti::core {
namespace {

// Guarded by process_mutex().
struct Departures {
  std::set<Communicator*> pending;
  // Of communicators that ended with their last enqueued call, whose request the program may still look at.
  std::vector<std::pair<ProcessMark, Error>> late_errors;
};

// Waits until the peers' hosts have all that this rank has sent. Their service threads see to that.
class Delivery final : public Call {
 public:
  explicit Delivery(Communicator& comm) : Call(comm), comm_(comm) {}

  Progress progress() override { return awaited().empty() ? Progress::done : Progress::blocked; }
  Futex* futex() override { return nullptr; }

  void inspect(Seconds stalled) override {
    comm_.membership.probe_peers();
    const std::vector<int> peers = awaited();
    if (peers.empty() ||
        (stalled <= comm_.watchdog.timeout() && (!is_hurried_ || stalled <= kLongestShutdown)))
      return;
    comm_.watchdog.publish(
        {TUTTI_TIMEOUT,
         fmt::format(
             "rank {} has waited {:.1f} s to deliver what it sent last: {} {} silent, so frozen or cut off",
             comm_.rank, stalled.count(), comm_.membership.name(peers), peers.size() == 1 ? "is" : "are")});
  }

 private:
  Communicator& comm_;

  std::vector<int> awaited() const {
    std::vector<int> peers = comm_.resources.network ? comm_.resources.network->flush() : std::vector<int>();
    // These have used up a timeout already.
    std::erase_if(peers, [&](int peer) { return comm_.membership.is_blamed(peer); });
    return peers;
  }

  // libfabric needs a frozen rank's word even for bytes that it has read, which must not hold up a job that
  // is failing.
  bool is_hurried_ = comm_.resources.network && comm_.resources.network->transport().needs_polling() &&
                     comm_.watchdog.wait_table().has_recent_failure();
};

void deliver(Communicator& comm) {
  Delivery delivery(comm);
  drive(delivery);
}

// Gives the sends and puts on streams a moment before the process ends. To wait for their receivers would
// keep a rank that exits in error looking alive.
class LastSends final : public Call {
 public:
  explicit LastSends(Communicator& comm) : Call(comm), comm_(comm) {}

  Progress progress() override {
    return comm_.watchdog.known_error() || !unfinished() ? Progress::done : Progress::blocked;
  }
  Futex* futex() override { return nullptr; }
  void inspect(Seconds stalled) override {
    if (const auto call = stalled > kPropagationTime ? unfinished() : std::nullopt)
      comm_.watchdog.publish({TUTTI_PEER_LOST, fmt::format("{} exited before {} was done; wait for it first",
                                                           comm_.membership.name(comm_.rank), *call)});
  }

 private:
  Communicator& comm_;

  std::optional<std::string> unfinished() const {
    if (const auto send = comm_.p2p.matcher.unfinished_send()) return send->describe(words());
    for (int peer = 0; peer < comm_.topology.ranks(); ++peer)
      if (comm_.rma.order_by_peer[peer].sequencer.has_unfinished())
        return fmt::format("a one-sided call to rank {}", peer);
    return std::nullopt;
  }
};

template <class Wait>
void wait_for_all(std::span<const std::shared_ptr<Communicator>> comms) {
  Batch waits;
  for (const auto& comm : comms) waits.add(nullptr, std::make_unique<Wait>(*comm));
  drive(waits);
}

// How many collectives a peer has issued in all. Empty while it may issue more, or if it has given up.
std::optional<std::uint64_t> final_count_of(const Communicator& comm, int peer) {
  const Membership& membership = comm.membership;
  const bool is_settled = membership.is_settled(peer);
  const std::uint64_t next = membership.member(peer).first_unissued.load(std::memory_order_seq_cst);
  if (membership.presence(peer) == Presence::aborted || (next == 0 && !is_settled)) return std::nullopt;
  const std::uint64_t begun = comm.calls.calls_of(peer);
  // The program's own exit handlers may make calls after that.
  if (next != 0) return std::max(next - 1, std::min(begun, comm.sequencer.issued()));
  // It has ended without a word. A call in which it died is no fault of those who never made it.
  const auto rounds_of = [&](int rank) {
    return membership.segment().rank_state(rank).released.load(std::memory_order_acquire);
  };
  return rounds_of(peer) > rounds_of(comm.rank) ? begun : std::min(begun, comm.sequencer.issued());
}

// A rank that waits finds out by itself that a peer has left. One that only sends, or never waits, does not.
// So each rank compares itself with those that left before it.
std::optional<Error> find_unmatched_call(const Communicator& comm) {
  std::vector<std::optional<std::uint64_t>> counts(comm.topology.ranks());
  std::uint64_t fewest = comm.sequencer.issued();
  for (int peer = 0; peer < std::ssize(counts); ++peer) {
    counts[peer] = peer == comm.rank ? comm.sequencer.issued() : final_count_of(comm, peer);
    fewest = std::min(fewest, counts[peer].value_or(fewest));
  }
  std::vector<int> callers;
  std::vector<int> absent;
  for (int rank = 0; rank < std::ssize(counts); ++rank)
    if (counts[rank]) (*counts[rank] > fewest ? callers : absent).push_back(rank);
  if (callers.empty()) return std::nullopt;

  const std::string call = comm.calls.describe_call(callers, fewest + 1);
  for (const int rank : absent)
    if (comm.membership.has_failed(rank))
      return Error(TUTTI_PEER_LOST,
                   fmt::format("{} without joining {} #{}, which {} called", comm.membership.fate(rank), call,
                               fewest + 1, name_ranks(callers)));
  return Error(TUTTI_MISMATCH,
               fmt::format("the ranks disagree about call #{}: {} called {}, but {} left without joining it",
                           fewest + 1, name_ranks(callers), call, name_ranks(absent)));
}

}  // namespace

Departure::Departure(Communicator& comm) : comm_(comm) {
  auto& departures = immortal<Departures>();
  [[maybe_unused]] static const int hooked = std::atexit(at_exit);
  const std::lock_guard lock(process_mutex());
  departures.pending.insert(&comm);
}

Departure::~Departure() {
  auto& departures = immortal<Departures>();
  std::unique_lock lock(process_mutex());
  departures.pending.erase(&comm_);
  lock.unlock();
  if (has_left_) return;
  try {
    const std::optional<Error> earlier = unreported_error();
    audit();
    deliver(comm_);
    if (!earlier) {
      report();
      return;
    }
    lock.lock();
    std::erase_if(departures.late_errors, [](const auto& entry) { return entry.second.is_delivered(); });
    departures.late_errors.emplace_back(ProcessMark(), *earlier);
  } catch (...) {
    // The peers then see only that this rank has left.
  }
}

void Departure::audit() {
  const bool counts = !has_issued_all_.exchange(true, std::memory_order_relaxed);
  if (counts) {
    Member& self = comm_.membership.member(comm_.rank);
    self.first_unissued.store(comm_.sequencer.issued() + 1, std::memory_order_seq_cst);
    // Enqueued calls may keep the communicator until the process ends, which is then no crash.
    self.exiting.store(true, std::memory_order_release);
    if (comm_.resources.network) comm_.resources.network->propagate();
  }
  Watchdog& watchdog = comm_.watchdog;
  if (watchdog.known_error()) return;
  // Any other call has ended only because all peers made it too.
  if (comm_.sequencer.has_unfinished() || comm_.calls.latest_call_has_root())
    watchdog.blame_finder().ping_all(false);
  comm_.membership.probe_peers();

  const std::optional<Error> shared_error = read_shared_error(comm_.membership.segment());
  std::optional<Error> fault =
      shared_error && shared_error->status() == TUTTI_MISMATCH ? shared_error : comm_.calls.find_mismatch();
  if (!fault && !shared_error && counts) fault = find_unmatched_call(comm_);
  if (!fault) return;
  watchdog.publish(*fault);
  has_found_fault_ = true;
}

// A receive that is only pending fails if its peer ends abruptly, which a program need not care about.
std::optional<Error> Departure::unreported_error() const {
  const std::optional<Error> error = comm_.watchdog.known_error();
  if (!error || error->is_delivered() || comm_.watchdog.aborts() != 0) return std::nullopt;
  bool is_harmless = false;
  if (error->status() == TUTTI_PEER_LOST && !has_found_fault_ && !comm_.sequencer.has_unfinished())
    for (int peer = 0; peer < comm_.topology.ranks(); ++peer)
      is_harmless |= comm_.membership.has_failed(peer);
  return is_harmless ? std::nullopt : error;
}

std::optional<Error> Departure::report() {
  std::optional<Error> error = unreported_error();
  if (!error) return error;
  error->mark_delivered();
  report_to_launcher(*error);
  return error;
}

std::optional<Error> Departure::release(std::shared_ptr<Communicator> comm) {  // NOLINT(performance-*)
  Departure& self = comm->departure;
  self.audit();
  deliver(*comm);
  if (comm.use_count() == 1) self.has_left_ = true;
  return self.report();
}

void Departure::at_exit() try {
  auto& departures = immortal<Departures>();
  std::vector<std::shared_ptr<Communicator>> live;
  std::unique_lock lock(process_mutex());
  live.reserve(departures.pending.size());
  for (Communicator* comm : departures.pending)
    if (auto held = comm->membership.inherited() ? nullptr : comm->weak_from_this().lock())
      live.push_back(std::move(held));
  const auto late_errors = departures.late_errors;
  lock.unlock();

  for (const auto& [mark, error] : late_errors)
    if (!mark.inherited() && !error.is_delivered()) report_to_launcher(error);
  // An interpreter's check would run after the interpreter has ended.
  interrupt_check = {};
  for (const auto& comm : live) comm->departure.audit();
  wait_for_all<LastSends>(live);
  wait_for_all<Delivery>(live);
  for (const auto& comm : live) comm->departure.report();
} catch (...) {
  // The peers then see only that this rank has left.
}

}  // namespace tutti::core
