#include "collective/collective_call.hpp"
#include "cuda/calls.hpp"
#include "cuda/comm_state.hpp"
#include "cuda/relay.hpp"

namespace tutti::core::cuda {
namespace {

void require_reachable(const Gpu& gpu, const Layout& layout, int ranks, const char* name) {
  if (layout.table == nullptr) return cuda::require_reachable(gpu, layout.base, layout.reach, name);
  for (int block = 0; block < ranks; ++block)
    cuda::require_reachable(gpu, layout.base + layout.offset(block), layout.bytes(block), name);
}

// NOLINTNEXTLINE(*-multiple-inheritance): both further bases are interfaces.
class DeviceCollective final : public DelegatingOperation, Offload, Scratch {
 public:
  DeviceCollective(std::shared_ptr<Communicator> comm, const Arguments& arguments, Destination destination)
      : DelegatingOperation(std::move(comm)),
        destination_(std::move(destination)),
        call_(std::make_unique<CollectiveCall>(comm_->collectives, arguments)),
        signature_(call_->checked().signature) {
    const Gpu::Scope scope(gpu_);
    destination_.queue.require_usable();
    require_reachable(gpu_, call_->checked().binding.in, comm_->topology.ranks(), "in");
    require_reachable(gpu_, call_->checked().binding.out, comm_->topology.ranks(), "out");
    if (const Weight& weight = call_->checked().weight;
        weight.source != nullptr && needs_fetching(weight.source))
      cuda::require_reachable(gpu_, weight.source, element_size(weight.type), "scalar");
    if (int device = -1;
        !comm_->device.compare_exchange_strong(device, gpu_.ordinal(), std::memory_order_relaxed) &&
        device != gpu_.ordinal())
      fail(TUTTI_INVALID_ARGUMENT,
           "the communicator's collectives run on GPU {}, but the stream is of GPU {}; make a communicator "
           "for each",
           device, gpu_.ordinal());
    call_->hand_to(*this);
    ++group_state_.collectives;
    ++group_state_.unqueued_collectives;
  }
  ~DeviceCollective() override {
    if (submission_) submission_->seal();
    --group_state_.unqueued_collectives;
  }

  void enlist() noexcept override {
    call_->enlist();
    ticket_ = call_->ticket();
  }
  Progress progress() override;
  std::string describe() const override { return description()(); }
  int blocker() const override { return call_ ? call_->blocker() : TUTTI_NO_RANK; }

 private:
  Operation* part() override { return call_.get(); }
  std::function<std::string()> description() const {
    return
        [call = signature_, number = ticket_ + 1] { return fmt::format("{} #{}", call.describe(), number); };
  }
  Progress take_turn();
  void fetch_weight();
  Progress queue_work();

  bool prepare(std::uint64_t digest) override { return CommState::of(*comm_).prepare(gpu_, *comm_, digest); }
  bool runs_on_device() const override { return CommState::of(*comm_).executor() != nullptr; }
  void start(const Choice& choice, std::uint64_t digest) override;
  Progress advance() override { return comm_->collectives.executor.conduct(*executor_); }

  std::byte* allocate(std::size_t bytes) override { return submission_->borrow_on_device(bytes); }
  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
    submission_->queue().copy(to, from, bytes);
  }

  Destination destination_;
  Gpu& gpu_ = *destination_.queue.gpu;
  GroupState& group_state_ = *destination_.group_state;
  // A relayed call moves on to its host task, and keeps the turn meanwhile.
  std::unique_ptr<CollectiveCall> call_;
  Signature signature_;
  std::uint64_t ticket_ = 0;
  std::shared_ptr<Submission> submission_;
  StreamExecutor* executor_ = nullptr;
  Relay* relay_ = nullptr;
  bool has_begun_ = false;
};

// Calls take effect in their order. A relayed one gives up the turn before its last copies are queued.
Progress DeviceCollective::take_turn() {
  comm_->watchdog.check();
  if (!call_->has_turn()) return call_->await_turn();
  std::weak_ptr<const Submission>& latest = CommState::of(*comm_).latest_submission;
  const auto earlier = latest.lock();
  if (earlier && !earlier->is_sealed()) return Progress::blocked;
  latest = submission_ = Submission::begin(destination_.queue);
  if (earlier) submission_->follow(*earlier);
  fetch_weight();
  return Progress::advanced;
}

// Peers get the scalar before the plan starts, so the host must wait for the stream to produce it.
void DeviceCollective::fetch_weight() {
  Weight& weight = call_->checked().weight;
  if (weight.source == nullptr || !needs_fetching(weight.source)) return;
  const SubmissionGuard guard(destination_.queue);
  Submission& fetch = *guard.submission();
  std::byte* const copy = fetch.borrow_pinned(element_size(weight.type));
  fetch.queue().copy(copy, weight.source, element_size(weight.type));
  synchronize(*comm_, fetch, describe());
  weight.source = copy;
  weight = {weight.read()};
}

void DeviceCollective::start(const Choice& choice, std::uint64_t digest) {
  CheckedCall& checked = call_->checked();
  if (checked.input_in_the_way) checked.detach_input(*this);
  executor_ = CommState::of(*comm_).executor();
  if (executor_ != nullptr) {
    checked.clear_the_way(choice, *this);
    comm_->collectives.executor.start(choice, checked.binding, digest, checked.in_place);
    return executor_->start(*submission_, comm_->collectives.executor.cursor(),
                            comm_->collectives.executor.weights());
  }
  const auto relay = std::make_shared<Relay>(*submission_, comm_->collectives.executor, checked.binding,
                                             comm_->topology.ranks());
  submission_->keep(relay);
  relay_ = relay.get();
  call_->hand_to(*relay);
  relay->start(choice, digest);
}

Progress DeviceCollective::queue_work() {
  if (call_) {
    const Progress progress = call_->progress();
    if (relay_ == nullptr) return progress;
    start_host_task(destination_, comm_, submission_, std::move(call_), description());
  }
  // Of two collectives on one stream, the peers may queue the other first.
  return relay_->queue_copies(group_state_.collectives > 1 || has_peers_in_this_process(*comm_));
}

Progress DeviceCollective::progress() {
  if (!std::exchange(has_begun_, true)) {
    comm_->watchdog.check();
    return Progress::advanced;
  }
  try {
    const Gpu::Scope scope(gpu_);
    if (!submission_) return take_turn();
    if (const Progress progress = queue_work(); progress != Progress::done) return progress;
    submission_->seal();
    if (relay_ == nullptr) start_host_task(destination_, comm_, submission_, nullptr, description());
    return Progress::done;
  } catch (...) {
    comm_->watchdog.fail_with_current_error();
  }
}

}  // namespace

std::unique_ptr<Operation> make_call(std::shared_ptr<Communicator> comm, const Arguments& arguments,
                                     Destination destination) {
  return std::make_unique<DeviceCollective>(std::move(comm), arguments, std::move(destination));
}

}  // namespace tutti::core::cuda
