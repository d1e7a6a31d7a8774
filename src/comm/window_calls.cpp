#include "comm/window_calls.hpp"

#include "rma/one_sided_call.hpp"

namespace tutti::core {

WindowCall::WindowCall(Communicator& comm, Signature signature)
    : comm_(comm), barrier_(comm.collectives, {Routine::barrier}) {
  barrier_.sign_as(signature);
}

Progress WindowCall::progress() {
  if (!changed_) {
    comm_.watchdog.check();
    if (!barrier_.has_turn()) return barrier_.await_turn();
    try {
      change_table();
      // Calls may have other routes now.
      comm_.collectives.bound_calls.clear();
    } catch (...) {
      comm_.watchdog.fail_with_current_error();
    }
    changed_ = true;
  }
  return barrier_.progress();
}

WindowRegistration::WindowRegistration(Communicator& comm, const Request& request)
    : WindowCall(comm, {Routine::barrier, 0, TUTTI_U8, Operator::sum, 0}),
      request_(request),
      allocation_(allocation_holding(request.memory, request.bytes)),
      infos_(comm.topology.ranks()),
      gather_(comm.collectives,
              {Routine::all_gather, &infos_[comm.rank], infos_.data(), sizeof(WindowInfo)}) {
  const Secret secret = Secret::random();
  offer_ = FileOffer::start_for_copy_of(secret, allocation_->file);
  const Mapping& mapping = *allocation_->mapping;
  infos_[comm.rank] = {secret, mapping.identity(),
                       static_cast<std::size_t>(static_cast<std::byte*>(request.memory) - mapping.data())};
  gather_.sign_as(request.purpose.value_or(
      Signature(Routine::window_register, request.bytes, TUTTI_U8, Operator::sum, 0)));
}

void WindowRegistration::enlist() noexcept {
  gather_.enlist();
  barrier_.enlist();
}

Progress WindowRegistration::progress() {
  const Progress progress = gathered_ ? WindowCall::progress() : gather_.progress();
  if (progress != Progress::done) return progress;
  if (!std::exchange(gathered_, true)) return Progress::advanced;
  request_.deliver(std::move(window_));
  return Progress::done;
}

void WindowRegistration::inspect(Seconds stalled) {
  if (offer_) comm_.watchdog.share_shortage([&] { offer_->require_sound(); });
  current().inspect(stalled);
}

void WindowRegistration::change_table() {
  Window window{.id = comm_.rma.windows.take_id(),
                .bytes = request_.bytes,
                .views = std::vector<Window::View>(comm_.topology.ranks())};
  for (const int peer : comm_.topology.neighbours(comm_.rank)) {
    const auto mapping = map_memory_of(peer);
    window.views[peer] = {mapping, mapping->data() + infos_[peer].offset};
  }
  window_ = std::make_shared<Window>(std::move(window));
  comm_.rma.service.expose(window_);
  if (!request_.purpose) comm_.rma.windows.add(window_);
}

// The peer's offer has a thread of its own, so this cannot wait for a rank that this thread drives.
std::shared_ptr<Mapping> WindowRegistration::map_memory_of(int peer) const {
  if (auto mapping = Mapping::find(infos_[peer].file)) return mapping;
  StallTimer stall_timer;
  Stopwatch stopwatch;
  const auto inspect = [&](int /*pid*/) {
    if (offer_) offer_->require_sound();
    comm_.watchdog.inspect_collective(stopwatch.elapsed(), comm_.collectives.executor.round() + 1);
    stall_timer.keep(comm_.watchdog, stopwatch.elapsed(), comm_.watchdog.timeout(), [&] {
      return StallCause{describe(), {peer}, "not handed over its memory", true, true};
    });
  };
  Descriptor file;
  const auto fetch = [&] {
    file = fetch_file(infos_[peer].offer, inspect);
    if (!file) inspect(0);
    return static_cast<bool>(file);
  };
  wait_until(fetch, Seconds::max());
  return Mapping::of(file);
}

WindowDeregistration::WindowDeregistration(Communicator& comm, const std::shared_ptr<const Window>& window)
    : WindowCall(comm, {Routine::window_deregister, window->id, TUTTI_U8, Operator::sum, 0}),
      window_(window) {
  for (int peer = 0; peer < comm.topology.ranks(); ++peer)
    if (comm.rma.order_by_peer[peer].is_used.load(std::memory_order_relaxed))
      fences_.add(nullptr,
                  std::make_unique<OneSidedCall>(
                      comm.rma,
                      OneSidedArguments{.kind = PeerCall::Kind::put, .peer = peer, .window = window.get()}));
}

void WindowDeregistration::enlist() noexcept {
  fences_.enlist();
  barrier_.enlist();
}

Progress WindowDeregistration::progress() {
  const Progress fenced = fences_.progress();
  return fenced == Progress::done ? WindowCall::progress() : fenced;
}

}  // namespace tutti::core
