// One rank's state for dispatch and combine, and the rules for the order of its calls.
#pragma once

#include <mutex>

#include "comm/window_calls.hpp"
#include "moe/combine.hpp"

namespace tutti::core::moe {

class Exchange : public std::enable_shared_from_this<Exchange> {
 public:
  using Deliver = std::function<void(std::shared_ptr<Exchange>)>;

  // The registration that makes an exchange. It keeps its memory.
  static WindowRegistration::Request prepare(const std::shared_ptr<Communicator>& comm,
                                             const tutti_moe_config& config,
                                             std::shared_ptr<RowMover> row_mover, Deliver deliver);

  Exchange(const std::shared_ptr<Communicator>& comm, Context context);

  const Context& context() const { return context_; }
  const Shape& shape() const { return context_.shape; }
  // A forked child must neither use nor destroy it.
  bool inherited() const { return mark_.inherited(); }
  void read_load(std::span<std::uint64_t> choices, bool reset);

  // `whole` also receives it. The caller holds the batch until it gives it back.
  Batch& send_tokens(tutti_moe_tokens tokens, const Batch* like, bool whole);
  void receive_tokens(Batch& batch);
  std::byte* lend_outputs(const Batch& batch);
  void send_outputs(const Batch& batch, tutti_moe_results results, bool whole);
  void receive_outputs(const Batch& batch);
  // Any thread may call it, and it may end the exchange.
  static void give_back(Batch& batch);

 private:
  struct PendingRound {
    const Batch* batch = nullptr;
    tutti_moe_results results{};
  };

  struct Pipeline {
    PendingRound& pending(std::uint64_t round) { return rounds[round % kRoundsInFlight]; }
    std::uint64_t in_flight() const { return channel.sent() - channel.received(); }

    const char* name;
    Channel channel;
    std::array<PendingRound, kRoundsInFlight> rounds{};
  };

  // Held during a call.
  struct CallGuard {
    std::unique_lock<std::mutex> lock;
    std::shared_ptr<Communicator> comm;
  };

  CallGuard enter(Pipeline& pipeline);
  static void require_free_round(const Pipeline& pipeline, bool whole);
  // Removes the pending round of `batch`, which must be the oldest.
  static PendingRound pop_oldest(Pipeline& pipeline, const Batch& batch);
  void require_own_and_arrived(const Batch& batch) const;
  void require_region_free_for(const Batch& batch);
  Signature combine_call(const Batch& batch, bool presum) const;
  Batch& take_batch();
  // Receives the oldest dispatch, and gives the reason if it is refused.
  std::optional<Error> receive_dispatch(Communicator& comm, Batch& batch);
  void finish_dispatch(Communicator& comm, Batch& batch);
  void finish_combine(Communicator& comm, const Batch& batch);

  const std::weak_ptr<Communicator> comm_;
  const ProcessMark mark_;
  const Context context_;
  const ExchangePlan plan_;

  std::mutex mutex_;
  Pipeline dispatches_{"dispatch", {context_, Direction::dispatch, plan_}};
  Pipeline combines_{"combine", {context_, Direction::combine, plan_}};
  // By region.
  std::array<InputCopies, kRoundsInFlight> input_copies_;
  LatencyProbe latency_probe_;
  // Whose outputs are being written into the next combine's region.
  const Batch* borrower_ = nullptr;
  std::byte* lent_room_ = nullptr;
  // Lent in the window's place while peers are far, since a line that they have read is slow to write again.
  const PrivatePages private_room_{std::max(context_.cache_share / 2, kPage)};
  bool peers_are_far_ = false;
  std::vector<std::unique_ptr<Batch>> batches_;
  // By copy.
  std::vector<std::uint64_t> load_;
  std::vector<iovec> blocks_;
  std::vector<const std::byte*> bases_;
};

}  // namespace tutti::core::moe
