#include "cuda/stream_wait.hpp"

namespace tutti::core::cuda {
namespace {

// Asking the driver takes a lock that the program's launches need too.
constexpr Seconds kSuspiciousStall{0.1};

}  // namespace

Progress StreamWait::progress() {
  if (!submission_.is_complete()) {
    const std::uint64_t now =
        submission_.has_flags() ? submission_.progress_of(context_.rank) : submission_.delivered();
    return std::exchange(seen_, now) == now ? Progress::blocked : Progress::advanced;
  }
  if (submission_.is_tainted())
    context_.watchdog.fail(
        {TUTTI_INTERNAL_ERROR, "a wait of a CUDA stream was ended with no failure to explain it"});
  return Progress::done;
}

void StreamWait::inspect(Seconds stalled) {
  if (submission_.is_complete()) return;
  // Once the peers have done their part, a failure of their next call is not this one's.
  if (stalled <= kSuspiciousStall && *awaited().begin() == context_.rank) return;
  try {
    if (stalled > kSuspiciousStall) submission_.queue().gpu->watch_for_faults();
  } catch (...) {
    context_.watchdog.fail_with_current_error();
  }
  PeerWait::inspect(stalled);
}

StreamWait::Peers StreamWait::awaited() {
  Peers ranks;
  for (const auto [peer, value] : submission_.needs())
    if (submission_.progress_of(peer) < value) ranks.push_back(peer);
  if (ranks.size() == 0) ranks.push_back(context_.rank);
  return ranks;
}

// A stream writes its word as it enters a call, so those that have not come that far have the lowest.
StallCause StreamWait::stall_cause(std::span<const int> /*peers*/) {
  std::vector<int> last;
  std::uint64_t lowest = submission_.has_flags() ? submission_.progress_of(context_.rank) : 0;
  for (int rank = 0; submission_.has_flags() && rank < context_.topology.ranks(); ++rank) {
    const std::uint64_t progress = submission_.progress_of(rank);
    if (progress < lowest) last.clear();
    if (progress < lowest || (progress == lowest && !last.empty())) last.push_back(rank);
    lowest = std::min(lowest, progress);
  }
  if (last.empty()) return {describe(), {}, "its own CUDA stream is held up by earlier work"};
  return {describe(), last, "made the call, but on a CUDA stream that is held up by earlier work", true,
          true};
}

void synchronize(Communicator& comm, Submission& submission, std::string_view call) {
  submission.seal();
  StreamWait wait(comm, submission, [call] { return std::string(call); });
  drive(wait);
}

}  // namespace tutti::core::cuda
