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

std::size_t bytes_in(const Layout& layout, int ranks) {
  if (layout.table == nullptr) return layout.reach;
  std::size_t bytes = 0;
  for (int block = 0; block < ranks; ++block) bytes += layout.bytes(block);
  return bytes;
}

class DeviceCollective final : public StreamCall {
 public:
  DeviceCollective(std::shared_ptr<Communicator> comm, const Arguments& arguments, const Queue& queue);

  void take_place() noexcept override { call_.enlist(); }
  Needs needs() const override {
    return {.bytes = std::max(checked_.binding.in.reach, checked_.binding.out.reach),
            .scratch_bytes = spare_bytes_ + copy_bytes_};
  }
  std::string describe() const override { return call_.describe(); }
  int blocker() const override { return call_.blocker(); }

 private:
  enum class Phase : std::uint8_t { queued, following, fetching_weight, running };

  // NOLINTNEXTLINE(*-multiple-inheritance): both bases are interfaces.
  struct Hooks final : Offload, Scratch {
    explicit Hooks(DeviceCollective& owner) : self(owner) {}

    bool prepare(std::uint64_t digest) override {
      return self.state_.connect(*self.feed_, digest, self.ring_);
    }
    bool runs_on_device() const override { return self.state_.executor() != nullptr; }
    void start(const Choice& choice, std::uint64_t digest) override { self.start(choice, digest); }
    Progress advance() override { return self.run_plan(); }

    std::byte* allocate(std::size_t bytes) override {
      self.require_scratch(bytes <= self.copy_bytes_);
      return self.scratch_ + self.spare_bytes_;
    }
    void copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
      self.feed_->copy(to, from, bytes);
    }

    DeviceCollective& self;
  };

  Progress advance() override;
  Operation* host_part() override;
  void claim_gpu() const;
  bool take_turn();
  void start(const Choice& choice, std::uint64_t digest);
  Progress run_plan();
  void require_scratch(bool is_enough) const;

  CommState& state_ = CommState::of(*comm_);
  CollectiveCall call_;
  CheckedCall& checked_ = call_.checked();
  Hooks hooks_{*this};
  // The plan is chosen after the launch, so these are what any plan could need.
  std::size_t spare_bytes_ = 0;
  std::size_t copy_bytes_ = 0;
  bool fetches_weight_ = false;
  Memory ring_;

  Phase phase_ = Phase::queued;
  bool is_opening_ = false;
  std::uint64_t weight_mark_ = 0;
  StreamExecutor* executor_ = nullptr;
  std::optional<Relay> relay_;
};

DeviceCollective::DeviceCollective(std::shared_ptr<Communicator> comm, const Arguments& arguments,
                                   const Queue& queue)
    : StreamCall(std::move(comm), *queue.gpu), call_(comm_->collectives, arguments) {
  const int ranks = comm_->topology.ranks();
  queue.require_usable();
  require_reachable(gpu_, checked_.binding.in, ranks, "in");
  require_reachable(gpu_, checked_.binding.out, ranks, "out");
  const Weight& weight = checked_.weight;
  fetches_weight_ = weight.source != nullptr && needs_fetching(weight.source);
  if (fetches_weight_) cuda::require_reachable(gpu_, weight.source, element_size(weight.type), "scalar");
  claim_gpu();
  ring_ = state_.prepare_collective(gpu_);
  const Selector& selector = comm_->collectives.selector;
  if (!state_.is_relayed_for_good()) {
    if (selector.is_steered(info_of(arguments.routine).collective))
      spare_bytes_ = comm_->topology.spare_bytes_on_devices();
    if (checked_.in_place && selector.has_adopted_plans()) copy_bytes_ = bytes_in(checked_.binding.in, ranks);
  }
  if (checked_.input_in_the_way) copy_bytes_ = bytes_in(checked_.binding.in, ranks);
  call_.hand_to(hooks_);
}

void DeviceCollective::claim_gpu() const {
  if (int device = -1;
      !comm_->device.compare_exchange_strong(device, gpu_.ordinal(), std::memory_order_relaxed) &&
      device != gpu_.ordinal())
    fail(TUTTI_INVALID_ARGUMENT,
         "the communicator's collectives run on GPU {}, but the stream is of GPU {}; make a communicator "
         "for each",
         device, gpu_.ordinal());
}

void DeviceCollective::require_scratch(bool is_enough) const {
  if (!is_enough)
    fail(TUTTI_UNSUPPORTED,
         "the plan for {} needs more scratch memory than the call has on the GPU; choose another",
         describe());
}

Operation* DeviceCollective::host_part() {
  if (phase_ == Phase::queued) return &call_;
  const bool waits_for_stream = phase_ != Phase::running || is_opening_ ||
                                (relay_ && relay_->waits_for_stream()) ||
                                (executor_ != nullptr && executor_->waits_for_stream());
  return waits_for_stream ? nullptr : &call_;
}

// Returns whether the call may begin. Peers get the scalar before the plan starts, so the host waits for the
// stream to produce it.
bool DeviceCollective::take_turn() {
  Weight& weight = checked_.weight;
  if (phase_ != Phase::fetching_weight) {
    phase_ = Phase::following;
    if (state_.executor() != nullptr && !state_.executor()->follow(*feed_, stream_wait_)) return false;
    if (!fetches_weight_) return true;
    phase_ = Phase::fetching_weight;
    feed_->copy(&feed_->scalar(), weight.source, element_size(weight.type));
    weight_mark_ = feed_->mark();
  }
  if (!feed_->has_run(weight_mark_)) return false;
  weight.source = &feed_->scalar();
  weight = {weight.read()};
  return true;
}

Progress DeviceCollective::advance() {
  if (phase_ == Phase::queued) {
    comm_->watchdog.check();
    if (!call_.has_turn()) return call_.await_turn();
  }
  if (phase_ != Phase::running && !take_turn()) return Progress::blocked;
  phase_ = Phase::running;
  is_opening_ = state_.is_opening();
  return is_opening_ ? Progress::blocked : call_.progress();
}

void DeviceCollective::start(const Choice& choice, std::uint64_t digest) {
  Executor& host = comm_->collectives.executor;
  if (checked_.input_in_the_way) checked_.detach_input(hooks_);
  executor_ = state_.executor();
  if (executor_ == nullptr) {
    feed_->keep(ring_);
    relay_.emplace(*feed_, host, checked_.binding, comm_->topology, ring_.get());
    return relay_->start(choice, digest);
  }
  checked_.clear_the_way(choice, hooks_);
  host.start(choice, checked_.binding, digest, checked_.in_place);
  require_scratch(host.cursor().plan->spares * choice.geometry.cell_bytes <= spare_bytes_);
  executor_->start(*feed_, stream_wait_, host.weights(), scratch_);
}

Progress DeviceCollective::run_plan() {
  if (!relay_) return comm_->collectives.executor.conduct(*executor_);
  const Progress progress = relay_->advance();
  if (relay_->has_written_all()) leave_feed();
  return progress;
}

}  // namespace

std::unique_ptr<Operation> make_call(std::shared_ptr<Communicator> comm, const Arguments& arguments,
                                     Destination destination) {
  const Gpu::Scope scope(*destination.queue.gpu);
  auto call = std::make_unique<DeviceCollective>(std::move(comm), arguments, destination.queue);
  return launcher_for(std::move(call), std::move(destination));
}

}  // namespace tutti::core::cuda
