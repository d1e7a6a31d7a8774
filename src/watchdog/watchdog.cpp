#include "watchdog/watchdog.hpp"

#include <algorithm>
#include <vector>

#include "base/text.hpp"
#include "base/wait.hpp"

namespace tutti::core {
namespace {

// Shorter waits are routine, and a comparison reads lines of every peer.
constexpr Seconds kSuspiciousWait{0.1};
// Other hosts are asked for news for this long at the start of a wait.
constexpr Seconds kInquiryTime{1};
// A busy host may be slow to send the calls that explain a mismatch.
constexpr Seconds kLongestWaitForRecords{5};

std::optional<Error> find_mismatch(const Membership& membership) {
  return FlightRecorder(membership.segment(), membership.rank()).find_mismatch();
}

}  // namespace

Watchdog::Watchdog(const RankResources& resources, const FlightRecorder& calls, const Settings& settings,
                   Log log, std::uint64_t world)
    : membership_(*resources.membership),
      network_(resources.network.get()),
      calls_(calls),
      blame_finder_(resources, calls),
      wait_table_(membership_, world),
      shared_error_state_(membership_.segment().header().shared_error.state),
      timeout_(settings.timeout),
      timeout_variable_(settings.source_of("TUTTI_TIMEOUT").starts_with("options->") ? nullptr
                                                                                     : "TUTTI_TIMEOUT"),
      log_(log) {
  if (network_ != nullptr) network_->audit_with(find_mismatch);
}

Error Watchdog::aborted() const {
  return {TUTTI_ABORTED, fmt::format("the {} was aborted", membership_.words().communicator)};
}

Error Watchdog::titled(const Error& error) const {
  const std::string title = membership_.title() + ": ";
  if (!membership_.is_named() || std::string_view(error.what()).starts_with(title)) return error;
  return {error.status(), title + error.what()};
}

Error Watchdog::remember(const Error& error) {
  // Every call that fails comes by here before its caller gets the buffers back.
  if (network_ != nullptr) network_->transport().recall_memory();
  const std::lock_guard lock(mutex_);
  if (!error_) {
    error_ = titled(error);
    error_->track_delivery();
    if (error.status() != TUTTI_ABORTED) wait_table_.post_failure(*error_);
    // Whoever aborts knows of it.
    log_.write(error.status() == TUTTI_ABORTED ? LogLevel::info : LogLevel::warn, "{}: {}",
               status_name(error.status()), error_->what());
  }
  return *error_;
}

std::optional<Error> Watchdog::known_error() {
  const std::lock_guard lock(mutex_);
  return error_;
}

void Watchdog::refuse_child() const {
  core::fail(TUTTI_INVALID_ARGUMENT, "the {} belongs to the parent of this forked process; make a new one",
             membership_.words().communicator);
}

void Watchdog::raise() {
  refuse_if_inherited();
  throw remember(read_shared_error(membership_.segment()).value_or(aborted()));
}

void Watchdog::fail(const Error& error) { throw publish(error); }

Error Watchdog::publish(const Error& error) {
  const int rank = membership_.rank();
  Error shared = error;
  if (error.status() == TUTTI_ABORTED) shared = {TUTTI_PEER_LOST, membership_.fate(rank)};
  if (error.status() > TUTTI_ABORTED)
    shared = {error.status(), fmt::format("{} failed: {}", membership_.name(rank), error.what())};
  Error first = remember(publish_shared_error(membership_.segment(), shared));
  if (network_ != nullptr) network_->propagate();
  return first;
}

void Watchdog::abort() {
  if (membership_.inherited()) return;
  remember(aborted());
  wait_table_.close();
  membership_.leave(Presence::aborted);
  aborts_.fetch_add(1, std::memory_order_relaxed);
  if (network_ != nullptr) network_->propagate();
}

void Watchdog::refuse_if_aborted_since(std::uint64_t aborts) const {
  if (this->aborts() != aborts) throw titled(aborted());
}

void Watchdog::audit() {
  if (const auto mismatch = calls_.find_mismatch()) fail(*mismatch);
}

void Watchdog::audit_with_records_of(int peer) {
  if (!membership_.is_elsewhere(peer)) return audit();
  const std::uint64_t ping = blame_finder_.begin_ping();
  const auto is_explained = [&] {
    return calls_.find_mismatch() || read_shared_error(membership_.segment()) || known_error();
  };
  const auto has_answered = [&] {
    return membership_.member(peer).answered.load(std::memory_order_acquire) >= ping ||
           membership_.is_gone(peer);
  };
  // The first news may be older than the call at fault.
  wait_until(is_explained, kPropagationTime);
  wait_until([&] { return is_explained() || has_answered(); }, std::min(kLongestWaitForRecords, timeout()));
  const bool is_silent = !has_answered();
  audit();
  check();
  const int rank = membership_.rank();
  if (is_silent)
    fail({TUTTI_MISMATCH,
          fmt::format(
              "the ranks disagree about call #{} or an earlier one: rank {} called {}, and {} does not "
              "say what it called",
              calls_.calls_of(rank), rank, calls_.latest_call_of(rank), membership_.name(peer))});
}

void Watchdog::inspect(Seconds stalled) {
  check();
  membership_.probe_peers();
  if (const auto trouble =
          network_ != nullptr && stalled > kSuspiciousWait ? network_->trouble() : std::nullopt)
    fail(*trouble);
  if (stalled <= timeout() && (stalled <= kSuspiciousWait || !audits_.is_due())) return;
  audit();
  if (stalled < kInquiryTime * slowdown_of_pings(ranks())) blame_finder_.recent_ping();
}

void Watchdog::examine() {
  check();
  membership_.probe_peers();
  audit();
  blame_finder_.recent_ping();
  for (int peer = 0; peer < membership_.segment().ranks(); ++peer)
    if (membership_.has_failed(peer))
      fail({TUTTI_PEER_LOST,
            fmt::format("{}; its last call was {}", membership_.fate(peer), calls_.latest_call_of(peer))});
}

std::optional<std::string> Watchdog::loss_of(int peer, const Link& link, Seconds stalled) const {
  // A rank that has aborted keeps its sockets open.
  if (membership_.is_gone(peer) && (membership_.presence(peer) == Presence::aborted || !link.may_deliver()))
    return membership_.fate_with_cause(peer);
  const std::string fault = stalled > std::min(kPropagationTime, timeout()) ? link.fault() : "";
  if (fault.empty()) return std::nullopt;
  // The link may have broken only now, with the reason still on its way.
  wait_until([&] { return membership_.is_gone(peer) || read_shared_error(membership_.segment()); },
             kPropagationTime);
  if (membership_.is_gone(peer)) return membership_.fate_with_cause(peer);
  return fmt::format("{} was lost ({})", membership_.name(peer), fault);
}

void Watchdog::report_loss(int peer, const std::string& fate) {
  check();
  audit();
  const int rank = membership_.rank();
  fail({TUTTI_PEER_LOST,
        fmt::format("{} while rank {} needed it for {}; {}", fate, rank, calls_.latest_call_of(rank),
                    calls_.last_word_on(peer, "its", membership_.is_settled(peer)))});
}

void Watchdog::report_loss(const std::string& fate, const std::string& call, bool may_fail_alone) {
  const Error error(TUTTI_PEER_LOST,
                    fmt::format("{} while rank {} needed it for {}", fate, membership_.rank(), call));
  for (int peer = 0; peer < membership_.ranks(); ++peer) may_fail_alone &= !membership_.has_failed(peer);
  if (may_fail_alone) throw titled(error);
  fail(error);
}

void Watchdog::inspect_collective(Seconds stalled, std::uint64_t round) {
  inspect(stalled);
  const Segment& segment = membership_.segment();
  // A rank that left after finishing its part of this round has done no harm to it.
  for (int peer = 0; peer < segment.ranks(); ++peer)
    if (membership_.is_settled(peer) &&
        segment.rank_state(peer).released.load(std::memory_order_acquire) < round)
      report_loss(peer, membership_.fate_with_cause(peer));
}

void Watchdog::inspect_poll(int peer, Seconds stalled, const std::string& purpose,
                            const std::function<bool()>& is_over) {
  if (is_over()) return;
  inspect(stalled);
  // What a peer did before it left still counts, so this is read first.
  const bool is_gone = membership_.is_gone(peer);
  if (is_over()) return;
  if (is_gone) report_loss(membership_.fate_with_cause(peer), purpose, false);
  if (stalled <= timeout()) return;
  membership_.blame(peer);
  fail({TUTTI_TIMEOUT, fmt::format("rank {} has waited {} in {}: {} has not come", membership_.rank(),
                                   describe(timeout()), purpose, membership_.name(peer))});
}

void Watchdog::inspect_host_of(int blocker, Seconds stalled) {
  if (stalled <= kSuspiciousWait || !membership_.is_elsewhere(blocker)) return;
  for (int peer = 0; peer < membership_.ranks(); ++peer) {
    const auto is_settled = [&] { return membership_.is_settled(peer); };
    if (peer != blocker && membership_.presence(peer) == Presence::vanished &&
        membership_.peer_info(peer).host == membership_.peer_info(blocker).host &&
        !wait_until(is_settled, kPropagationTime))
      report_loss(peer, membership_.fate_with_cause(peer));
  }
}

void Watchdog::time_out(const std::string& call, Seconds timeout, const Finding& finding) {
  // Finding the culprit has taken a moment, and may have brought news.
  check();
  audit();
  for (const int rank : finding.culprits) membership_.blame(rank);
  fail({TUTTI_TIMEOUT, fmt::format("rank {} has waited {} in {}: {}", membership_.rank(), describe(timeout),
                                   call, finding.chain.describe())});
}

std::string Watchdog::blame() {
  const std::vector<int> frozen = blame_finder_.frozen_ranks();
  check();
  audit();
  const StallCause stall_cause = blame_finder_.stall_cause_of_collective();
  return fmt::format("rank {} waits in {}{}: {}", membership_.rank(), stall_cause.call,
                     membership_.is_named() ? " on " + membership_.title() : "",
                     blame_finder_.investigate(stall_cause, 0, {}, frozen).chain.describe());
}

void Watchdog::set_timeout(Seconds timeout) {
  if (!(timeout.count() > 0))
    core::fail(TUTTI_INVALID_ARGUMENT, "the timeout is {}; it must be seconds above 0, or inf",
               timeout.count());
  timeout_.store(timeout, std::memory_order_relaxed);
  timeout_variable_.store(nullptr, std::memory_order_relaxed);
}

std::string Watchdog::describe(Seconds timeout) const {
  const char* const variable = timeout_variable_.load(std::memory_order_relaxed);
  return fmt::format("{} s ({})", timeout.count(),
                     variable != nullptr ? std::string_view(variable) : membership_.words().chosen_timeout);
}

}  // namespace tutti::core
