// The host matches a message once the stream has come to it, as it would on a stream of its own. Only then is
// it known where the other end lies, and so which way the contents take.
#include "cuda/calls.hpp"
#include "cuda/comm_state.hpp"
#include "cuda/transfers.hpp"

namespace tutti::core::cuda {
namespace {

// For the other end of a message that goes through an outbox.
class OutboxWait final : public PeerWait {
 public:
  OutboxWait(Communicator& comm, const MessageCall& call) : PeerWait(comm.rma), call_(call) {}

  Progress progress() override { return Progress::blocked; }
  Futex* futex() override { return nullptr; }
  std::string describe() const override { return call_.describe(); }

 private:
  Peers awaited() override {
    Peers peers;
    peers.push_back(call_.seen().peer);
    return peers;
  }
  StallCause stall_cause(std::span<const int> peers) override {
    return {describe(), {peers.front()}, "stopped in the middle of the message"};
  }

  const MessageCall& call_;
};

class DeviceMessage final : public StreamCall {
 public:
  DeviceMessage(std::shared_ptr<Communicator> comm, const MessageArguments& arguments,
                const Destination& destination);
  // The matcher lets go of the ring before the transfer gives it back.
  ~DeviceMessage() override {
    call_.reset();
    note_posted();
  }

  void take_place() noexcept override { call_->enlist(); }
  Needs needs() const override { return {.is_message = true, .bytes = bytes_}; }
  std::string describe() const override { return call_->describe(); }
  int blocker() const override { return call_->blocker(); }

 private:
  enum class Phase : std::uint8_t { queued, matching, granting, moving, sending_whole };

  Progress advance() override;
  Operation* host_part() override;
  Progress begin();
  void note_posted();
  Progress match();
  Progress move();
  Progress start(std::unique_ptr<Transfer> transfer);
  Progress use_outbox();
  Transfer::End end() const { return {*feed_, *memory_, buffer_, bytes_, outgoing_}; }

  std::byte* const buffer_;
  const bool outgoing_;
  std::size_t bytes_ = 0;
  bool sends_whole_ = false;
  // Of a message between this rank and itself, until it is posted.
  std::shared_ptr<GroupState> own_group_;
  std::shared_ptr<MessageMemory> memory_;
  MessageStaging staging_;
  std::optional<MessageCall> call_;

  Phase phase_ = Phase::queued;
  std::unique_ptr<Transfer> transfer_;
  std::optional<OutboxWait> outbox_wait_;
  bool is_opening_ = false;
  bool uses_ring_ = false;
};

DeviceMessage::DeviceMessage(std::shared_ptr<Communicator> comm, const MessageArguments& arguments,
                             const Destination& destination)
    : StreamCall(std::move(comm), *destination.queue.gpu),
      buffer_(static_cast<std::byte*>(const_cast<void*>(arguments.data))),
      outgoing_(arguments.outgoing),
      call_(std::in_place, comm_->p2p, arguments) {
  bytes_ = call_->seen().bytes;
  destination.queue.require_usable();
  require_reachable(gpu_, buffer_, bytes_, outgoing_ ? "in" : "out");
  memory_ = CommState::of(*comm_).messages(gpu_);
  if (arguments.peer != comm_->rank) return;
  own_group_ = destination.group_state;
  if (!outgoing_) own_group_->unposted_own_receives.fetch_add(1, std::memory_order_relaxed);
}

void DeviceMessage::note_posted() {
  if (own_group_ && !outgoing_)
    std::exchange(own_group_, nullptr)->unposted_own_receives.fetch_sub(1, std::memory_order_release);
}

Operation* DeviceMessage::host_part() {
  if (phase_ == Phase::queued || is_opening_) return nullptr;
  if (phase_ != Phase::moving) return &*call_;
  if (transfer_->waits_for_stream()) return nullptr;
  if (outbox_wait_) return &*outbox_wait_;
  return uses_ring_ ? &*call_ : nullptr;
}

Progress DeviceMessage::advance() {
  if (phase_ == Phase::queued) return begin();
  if (phase_ == Phase::moving) return move();
  return phase_ == Phase::sending_whole ? call_->progress() : match();
}

Progress DeviceMessage::begin() {
  if (!feed_->has_run(1)) {
    stand_in({feed_.get()});
    return Progress::blocked;
  }
  const bool is_to_self = own_group_ && outgoing_;
  if (is_to_self && own_group_->unposted_own_receives.load(std::memory_order_acquire) != 0)
    return Progress::blocked;
  feed_->keep(memory_);
  // As on the host, these sends do not wait for their receives.
  sends_whole_ =
      outgoing_ && (bytes_ <= comm_->membership.segment().chunk_bytes() ||
                    (is_to_self && !comm_->p2p.matcher.has_posted_receive(call_->seen().tag, comm_->rank)));
  if (sends_whole_) {
    staging_.whole.resize(bytes_);
    call_->read_from(staging_.whole.data());
    return start(transfer_whole(end(), staging_.whole.data()));
  }
  staging_.has_outbox = outgoing_ && comm_->topology.near(comm_->rank, call_->seen().peer) &&
                        memory_->outbox_of(comm_->rank, gpu_) != nullptr;
  call_->stage_through(staging_);
  phase_ = Phase::matching;
  const Progress progress = match();
  note_posted();
  return progress;
}

Progress DeviceMessage::match() {
  const Progress progress = call_->progress();
  if (progress == Progress::done)
    return staging_.uses_outbox ? use_outbox() : start(transfer_whole(end(), staging_.whole.data()));
  if (phase_ == Phase::granting || call_->seen().state != Message::State::matched) return progress;
  keep_looking();
  const bool could_take =
      !outgoing_ && staging_.has_outbox && comm_->topology.near(comm_->rank, call_->seen().peer);
  is_opening_ = could_take && memory_->is_opening(call_->seen().peer, gpu_);
  if (is_opening_) return progress;
  if (could_take && memory_->outbox_of(call_->seen().peer, gpu_) != nullptr) {
    phase_ = Phase::granting;
    call_->take_from_outbox();
    return Progress::advanced;
  }
  uses_ring_ = true;
  return start(transfer_through_ring(end(), *call_));
}

Progress DeviceMessage::use_outbox() {
  const int sender = outgoing_ ? comm_->rank : call_->seen().peer;
  outbox_wait_.emplace(*comm_, *call_);
  return start(transfer_through_outbox(end(), comm_->membership.segment().region(sender).device,
                                       memory_->outbox_of(sender, gpu_), staging_.serial));
}

Progress DeviceMessage::start(std::unique_ptr<Transfer> transfer) {
  transfer_ = std::move(transfer);
  phase_ = Phase::moving;
  return Progress::advanced;
}

Progress DeviceMessage::move() {
  const Progress progress = transfer_->advance();
  if (transfer_->has_written_all()) leave_feed();
  if (progress != Progress::done || !sends_whole_) return progress;
  transfer_.reset();
  phase_ = Phase::sending_whole;
  return Progress::advanced;
}

}  // namespace

std::unique_ptr<Operation> make_call(std::shared_ptr<Communicator> comm, const MessageArguments& arguments,
                                     Destination destination) {
  const Gpu::Scope scope(*destination.queue.gpu);
  auto call = std::make_unique<DeviceMessage>(std::move(comm), arguments, destination);
  return launcher_for(std::move(call), std::move(destination));
}

}  // namespace tutti::core::cuda
