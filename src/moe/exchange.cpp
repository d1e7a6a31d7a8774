#include "moe/exchange.hpp"

#include <algorithm>

#include "moe/dispatch.hpp"

namespace tutti::core::moe {
namespace {

// Enough for two batches in flight while the caller still holds two.
constexpr int kMostSpareBatches = 4;

bool is_held(const Batch* batch) {
  return batch != nullptr && batch->is_held.load(std::memory_order_acquire);
}

}  // namespace

WindowRegistration::Request Exchange::prepare(const std::shared_ptr<Communicator>& comm,
                                              const tutti_moe_config& config,
                                              std::shared_ptr<RowMover> row_mover, Deliver deliver) {
  const Topology& topology = comm->topology;
  const Shape shape(config, topology.ranks());
  const WindowMap map(shape, topology.networked());
  if (map.bytes() > host_memory_bytes())
    fail(TUTTI_INVALID_ARGUMENT,
         "the worst case needs a window of {} MiB, but the host has only {}; lower max_tokens, or set "
         "max_rows",
         map.bytes() / kMiB, host_memory_bytes() / kMiB);
  const std::shared_ptr<void> memory(allocate_shareable(map.bytes()), free_shareable);
  const Context context{shape,
                        map,
                        nullptr,
                        comm->rank,
                        topology.usable_shared_cache() / topology.cluster.host_mates(comm->rank).size(),
                        std::move(row_mover)};
  const auto finish = [comm, context, memory, deliver = std::move(deliver)](std::shared_ptr<Window> window) {
    Context placed = context;
    placed.window = std::move(window);
    deliver(std::make_shared<Exchange>(comm, std::move(placed)));
  };
  return {memory.get(), map.bytes(), finish, shape.signature(context.row_mover->works_on_host())};
}

Exchange::Exchange(const std::shared_ptr<Communicator>& comm, Context context)
    : comm_(comm),
      context_(std::move(context)),
      plan_(plan_exchange(comm->topology, comm->rank)),
      latency_probe_(comm->membership.segment(), comm->rank, comm->topology.neighbours(comm->rank)),
      load_(context_.shape.placement.copies()) {}

void Exchange::read_load(std::span<std::uint64_t> choices, bool reset) {
  const std::lock_guard lock(mutex_);
  std::ranges::fill(choices, 0);
  for (int copy = 0; copy < std::ssize(load_); ++copy)
    if (const int expert = shape().placement.expert_of(copy); expert < shape().experts)
      choices[expert] += load_[copy];
  if (reset) std::ranges::fill(load_, 0);
}

Exchange::CallGuard Exchange::enter(Pipeline& pipeline) {
  CallGuard guard{std::unique_lock(mutex_, std::try_to_lock), comm_.lock()};
  if (!guard.lock)
    fail(TUTTI_INVALID_ARGUMENT, "another thread is in a call of this exchange; give each its own");
  if (!guard.comm) fail(TUTTI_INVALID_ARGUMENT, "the communicator of this exchange has been destroyed");
  guard.comm->watchdog.check();
  context_.row_mover->require_ready();
  // The peers still need this rank to finish the rounds of batches that were destroyed in flight.
  for (Payload nothing;
       pipeline.in_flight() != 0 && !is_held(pipeline.pending(pipeline.channel.received() + 1).batch);) {
    const PendingRound pending = std::exchange(pipeline.pending(pipeline.channel.received() + 1), {});
    const auto batch = std::ranges::find(batches_, pending.batch, &std::unique_ptr<Batch>::get);
    // The load must stay equal on all ranks.
    if (&pipeline == &dispatches_ && batch != batches_.end())
      receive_dispatch(*guard.comm, **batch);
    else
      pipeline.channel.receive(*guard.comm, nothing);
  }
  if (!is_held(borrower_)) borrower_ = nullptr;
  return guard;
}

void Exchange::require_free_round(const Pipeline& pipeline, bool whole) {
  if (whole && pipeline.in_flight() != 0)
    fail(TUTTI_INVALID_ARGUMENT,
         "an earlier {} has been sent; receive it first, or send this one in halves too", pipeline.name);
  if (pipeline.in_flight() == kRoundsInFlight)
    fail(TUTTI_INVALID_ARGUMENT, "{} batches are between the halves of their {}; receive one first",
         kRoundsInFlight, pipeline.name);
}

Exchange::PendingRound Exchange::pop_oldest(Pipeline& pipeline, const Batch& batch) {
  PendingRound& oldest = pipeline.pending(pipeline.channel.received() + 1);
  if (oldest.batch == &batch) return std::exchange(oldest, {});
  if (std::ranges::count(pipeline.rounds, &batch, &PendingRound::batch) != 0)
    fail(TUTTI_INVALID_ARGUMENT, "the {} of another batch was sent earlier; receive that first",
         pipeline.name);
  fail(TUTTI_INVALID_ARGUMENT, "no {} of this batch is waiting to be received", pipeline.name);
}

void Exchange::require_own_and_arrived(const Batch& batch) const {
  if (batch.exchange.get() != this) fail(TUTTI_INVALID_ARGUMENT, "the batch belongs to another exchange");
  if (!batch.has_arrived) fail(TUTTI_INVALID_ARGUMENT, "the batch has not been received");
}

Batch& Exchange::take_batch() {
  const auto is_spare = [&](const std::unique_ptr<Batch>& batch) {
    const auto carries = [&](const Pipeline& pipeline) {
      return std::ranges::count(pipeline.rounds, batch.get(), &PendingRound::batch) != 0;
    };
    return !is_held(batch.get()) && batch.get() != borrower_ && !carries(dispatches_) && !carries(combines_);
  };
  int spares = 0;
  std::erase_if(batches_, [&](const auto& batch) { return is_spare(batch) && ++spares > kMostSpareBatches; });
  const auto spare = std::ranges::find_if(batches_, is_spare);
  Batch& batch = spare != batches_.end() ? **spare : *batches_.emplace_back(std::make_unique<Batch>());
  batch.has_arrived = false;
  return batch;
}

void Exchange::give_back(Batch& batch) {
  const std::shared_ptr<Exchange> last_use = std::move(batch.exchange);
  batch.is_held.store(false, std::memory_order_release);
}

Batch& Exchange::send_tokens(tutti_moe_tokens tokens, const Batch* like, bool whole) {
  const CallGuard guard = enter(dispatches_);
  require_free_round(dispatches_, whole);
  if (like != nullptr) require_own_and_arrived(*like);
  const RowMover::Tables tables = context_.row_mover->prepare_inputs(tokens, shape());
  Batch& batch = take_batch();
  TokensOut payload(context_, batch, tokens, like, blocks_);
  const std::size_t max_tokens = batch.choices.max_tokens;
  dispatches_.channel.send(
      *guard.comm,
      {Routine::moe_dispatch, max_tokens == shape().max_tokens ? 0 : max_tokens, batch.encoding.type,
       Operator::sum, 0, static_cast<std::uint32_t>(context_.window->id)},
      payload);
  batch.number = dispatches_.channel.sent();
  dispatches_.pending(batch.number) = {&batch};
  if (whole) finish_dispatch(*guard.comm, batch);
  batch.exchange = shared_from_this();
  batch.is_held.store(true, std::memory_order_relaxed);
  return batch;
}

void Exchange::receive_tokens(Batch& batch) { finish_dispatch(*enter(dispatches_).comm, batch); }

std::optional<Error> Exchange::receive_dispatch(Communicator& comm, Batch& batch) {
  TokensIn payload(context_, batch);
  dispatches_.channel.receive(comm, payload);
  batch.has_arrived = !payload.refusal();
  if (batch.has_arrived && !batch.is_replay)
    std::ranges::transform(load_, batch.routing.rows_by_copy(), load_.begin(), std::plus());
  return payload.refusal();
}

void Exchange::finish_dispatch(Communicator& comm, Batch& batch) {
  pop_oldest(dispatches_, batch);
  if (const std::optional<Error> refusal = receive_dispatch(comm, batch)) throw Error(*refusal);
}

void Exchange::require_region_free_for(const Batch& batch) {
  require_own_and_arrived(batch);
  if (borrower_ != nullptr && borrower_ != &batch)
    fail(TUTTI_INVALID_ARGUMENT, "the room in the window is lent to another batch; send its combine first");
}

Signature Exchange::combine_call(const Batch& batch, bool presum) const {
  return {Routine::moe_combine, batch.number,   shape().type,
          Operator::sum,        presum ? 1 : 0, static_cast<std::uint32_t>(context_.window->id)};
}

std::byte* Exchange::lend_outputs(const Batch& batch) {
  const CallGuard guard = enter(combines_);
  if (shape().layout == TUTTI_MOE_BATCHED)
    fail(TUTTI_UNSUPPORTED,
         "the window has no room for the batched layout, whose size grows with the experts; use memory of "
         "your own");
  require_free_round(combines_, false);
  require_region_free_for(batch);
  combines_.channel.claim(*guard.comm, combine_call(batch, false));
  if (std::exchange(borrower_, &batch) == &batch) return lent_room_;
  if (peers_are_far_ && context_.row_mover->works_on_host() &&
      !context_.is_past_cache(batch.routing.rows() * shape().row_bytes))
    return lent_room_ = private_room_.data();
  return lent_room_ = context_.rows_in(
             {Area::Kind::outputs, context_.rank, combines_.channel.region_of(combines_.channel.sent() + 1)},
             batch.routing.rows() * shape().row_bytes);
}

void Exchange::send_outputs(const Batch& batch, tutti_moe_results results, bool whole) {
  const CallGuard guard = enter(combines_);
  require_free_round(combines_, whole);
  require_region_free_for(batch);
  const RowMover::Tables tables =
      context_.row_mover->prepare_inputs(results, shape(), batch.routing.rows(), batch.choices.tokens);
  const tutti_moe_results checked =
      checked_results(results, batch, context_, {private_room_.data(), private_room_.size()});
  const int next_region = combines_.channel.region_of(combines_.channel.sent() + 1);
  bool is_room = checked.rows == private_room_.data();
  for (int region = 0; region < kRoundsInFlight; ++region) is_room |= context_.is_room(checked.rows, region);
  if (is_room && batch.routing.rows() != 0 && (borrower_ == nullptr || checked.rows != lent_room_))
    fail(TUTTI_INVALID_ARGUMENT, "the room in the window was lent for one combine only; ask for it again");
  peers_are_far_ = latency_probe_.peers_are_far();
  borrower_ = nullptr;
  OutputsOut payload(context_, batch, checked, blocks_, peers_are_far_,
                     whole ? nullptr : &input_copies_[next_region]);
  combines_.channel.send(*guard.comm, combine_call(batch, checked.presum != 0), payload);
  combines_.pending(combines_.channel.sent()) = {&batch, payload.kept()};
  if (whole) finish_combine(*guard.comm, batch);
}

void Exchange::receive_outputs(const Batch& batch) { finish_combine(*enter(combines_).comm, batch); }

void Exchange::finish_combine(Communicator& comm, const Batch& batch) {
  const PendingRound pending = pop_oldest(combines_, batch);
  OutputsIn payload(context_, batch, pending.results, bases_);
  combines_.channel.receive(comm, payload);
}

}  // namespace tutti::core::moe
