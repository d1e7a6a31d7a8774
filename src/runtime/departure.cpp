#include "runtime/departure.hpp"

#include <cstdlib>
#include <set>

#include "base/interruption.hpp"
#include "base/text.hpp"
#include "runtime/batch.hpp"
#include "runtime/communicator.hpp"
#include "transport/launcher_report.hpp"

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
  Delivery(Communicator& comm, bool is_exit) : Call(comm), is_exit_(is_exit) {}

  Progress progress() override {
    return !comm_.seat.network || comm_.seat.network->flush().empty() ? Progress::done : Progress::blocked;
  }
  Bell* bell() override { return nullptr; }

  void inspect(Seconds stalled) override {
    Network& network = *comm_.seat.network;
    comm_.membership.patrol();
    // A frozen peer must not make the others wait for this rank. libfabric would lose what it still holds.
    if (is_exit_ && stalled > kTimeForNews / 2 && !network.uses_fabric())
      comm_.membership.leave(Presence::exited);
    // In a job that is failing, the silent rank has been waited for once already.
    const bool is_failing = stalled > kTimeForNews && comm_.health.noticeboard().has_seen_failure();
    if (!is_failing && stalled <= comm_.health.timeout()) return;
    const std::vector<int> peers = network.flush();
    if (peers.empty()) return;
    comm_.health.publish(
        {TUTTI_TIMEOUT,
         fmt::format(
             "rank {} has waited {:.1f} s to deliver what it sent last: {} {} silent, so frozen or cut off",
             comm_.rank, stalled.count(), comm_.membership.name(peers), peers.size() == 1 ? "is" : "are")});
  }

 private:
  bool is_exit_;
};

void deliver(Communicator& comm) {
  Delivery delivery(comm, false);
  drive(delivery);
}

// How many collectives a peer has issued in all. Empty while it may issue more, or if it has given up.
std::optional<std::uint64_t> final_count_of(const Communicator& comm, int peer) {
  const Membership& membership = comm.membership;
  const bool is_settled = membership.is_settled(peer);
  const std::uint64_t next = membership.member(peer).first_unissued.load(std::memory_order_seq_cst);
  if (membership.presence(peer) == Presence::aborted || (next == 0 && !is_settled)) return std::nullopt;
  const std::uint64_t begun = comm.calls.calls_of(peer);
  if (next != 0) return std::max(next - 1, begun);
  // It has ended without a word. A call in which it died is no fault of those who never made it.
  const auto rounds_of = [&](int rank) {
    return membership.segment().board(rank).released.load(std::memory_order_acquire);
  };
  return rounds_of(peer) > rounds_of(comm.rank) ? begun : std::min(begun, comm.turns.issued());
}

// A rank that waits finds out by itself that a peer has left. One that only sends, or never waits, does not.
// So each rank compares itself with those that left before it.
std::optional<Error> find_unmatched_call(const Communicator& comm, bool is_final) {
  std::vector<std::optional<std::uint64_t>> counts(comm.topology.ranks());
  std::uint64_t fewest = comm.turns.issued();
  for (int peer = 0; peer < std::ssize(counts); ++peer) {
    counts[peer] = peer == comm.rank ? comm.turns.issued() : final_count_of(comm, peer);
    fewest = std::min(fewest, counts[peer].value_or(fewest));
  }
  std::vector<int> callers;
  std::vector<int> absent;
  for (int rank = 0; rank < std::ssize(counts); ++rank)
    if (counts[rank]) (*counts[rank] > fewest ? callers : absent).push_back(rank);
  if (callers.empty() || (!is_final && counts[comm.rank] == fewest)) return std::nullopt;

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
    audit(true);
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

void Departure::audit(bool is_final) {
  // Calls from later exit handlers cannot be counted, since the peers have their final number already.
  const bool counts = !has_issued_all_.load(std::memory_order_relaxed);
  if (is_final && !has_issued_all_.exchange(true, std::memory_order_relaxed))
    comm_.membership.member(comm_.rank)
        .first_unissued.store(comm_.turns.issued() + 1, std::memory_order_seq_cst);
  Health& health = comm_.health;
  if (health.known_error()) return;
  // Any other call has ended only because all peers made it too.
  if (comm_.turns.has_unfinished() || comm_.calls.latest_call_has_root()) health.inquest().call_roll(false);
  comm_.membership.patrol();

  const std::optional<Error> verdict = read_verdict(comm_.membership.segment());
  std::optional<Error> fault =
      verdict && verdict->status() == TUTTI_MISMATCH ? verdict : comm_.calls.find_mismatch();
  if (!fault && !verdict && counts) fault = find_unmatched_call(comm_, is_final);
  if (!fault) return;
  health.publish(*fault);
  has_found_fault_ = true;
}

// A message that is still pending may fail as its peer leaves, which a program need not care about.
std::optional<Error> Departure::unreported_error() const {
  const std::optional<Error> error = comm_.health.known_error();
  if (!error || error->is_delivered() || comm_.health.aborts() != 0) return std::nullopt;
  const bool is_harmless =
      error->status() == TUTTI_PEER_LOST && !has_found_fault_ && !comm_.turns.has_unfinished();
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
  const bool is_last = comm.use_count() == 1;
  self.audit(is_last);
  deliver(*comm);
  if (is_last) self.has_left_ = true;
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
  Batch deliveries;
  for (const auto& comm : live) {
    comm->departure.audit(true);
    deliveries.add(nullptr, std::make_unique<Delivery>(*comm, true));
  }
  // An interpreter's check would run after the interpreter has ended.
  interrupt_check = {};
  drive(deliveries);
  for (const auto& comm : live) comm->departure.report();
} catch (...) {
  // The peers then see only that this rank has left.
}

}  // namespace tutti::core
