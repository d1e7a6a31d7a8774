#include <tutti/cuda.h>
#include <tutti/moe.h>

#include "api/submission.hpp"
#include "base/sized_struct.hpp"
#include "cuda/sweeper.hpp"
#include "moe/exchange.hpp"
#include "moe/threaded_row_mover.hpp"

using namespace tutti::api;
using namespace tutti::core;

struct tutti_moe {
  std::shared_ptr<moe::Exchange> state;
};

namespace {

constexpr const char* kSizeAdvice = "set it to the sizeof of its struct";

// The fields from these on are optional, so a caller's struct may end before them.
template <class Struct>
constexpr std::size_t kLeastSize = sizeof(Struct);
template <>
constexpr std::size_t kLeastSize<tutti_moe_tokens> = offsetof(tutti_moe_tokens, max_tokens);
template <>
constexpr std::size_t kLeastSize<tutti_moe_results> = offsetof(tutti_moe_results, second_shared);

template <class Struct>
Struct read_whole(const Struct* given, const char* name) {
  return read_sized(require(given, name), kLeastSize<Struct>, name, kSizeAdvice);
}

const moe::Batch& batch_of(const tutti_moe_batch* batch) {
  return require(reinterpret_cast<const moe::Batch*>(batch), "batch");
}

moe::Exchange::Deliver deliverer_to(tutti_moe** moe) {
  result(moe, "moe");
  return [moe](std::shared_ptr<moe::Exchange> made) { *moe = new tutti_moe{std::move(made)}; };
}

void refuse_groups() {
  if (open_group != nullptr)
    fail(TUTTI_INVALID_ARGUMENT,
         "dispatch and combine cannot be grouped; call all send halves, and then all receives");
}

moe::Exchange& own(moe::Exchange& exchange) {
  if (exchange.inherited())
    fail(TUTTI_INVALID_ARGUMENT, "the exchange belongs to the parent of this forked process; make a new one");
  return exchange;
}

moe::Exchange& exchange_of(const tutti_moe_batch* batch) {
  refuse_groups();
  return own(*batch_of(batch).exchange);
}

void send_tokens(tutti_moe* moe, tutti_moe_batch** batch, const tutti_moe_tokens* given, bool whole) {
  tutti_moe_batch*& handle = result(batch, "batch");
  refuse_groups();
  const tutti_moe_tokens tokens = read_whole(given, "tokens");
  handle = reinterpret_cast<tutti_moe_batch*>(
      &own(*require(moe, "moe").state)
           .send_tokens(tokens, reinterpret_cast<const moe::Batch*>(tokens.like), whole));
}

}  // namespace

tutti_status tutti_moe_create(tutti_moe** moe, tutti_comm* comm, const tutti_moe_config* config) {
  return guard([&] {
    const auto deliver = deliverer_to(moe);
    const auto& state = require_own(comm).state;
    state->watchdog.share_shortage([&] {
      const auto& pool = state->resources.thread_pool;
      const std::shared_ptr<moe::RowMover> mover =
          pool ? std::make_shared<moe::ThreadedRowMover>(pool) : std::make_shared<moe::RowMover>();
      run_or_group(state,
                   std::make_unique<WindowRegistration>(
                       *state, moe::Exchange::prepare(state, read_whole(config, "config"), mover, deliver)));
    });
  });
}

tutti_status tutti_moe_create_cuda(tutti_moe** moe, tutti_comm* comm, const tutti_moe_config* config,
                                   tutti_stream* stream) {
  return guard([&] {
    const auto deliver = deliverer_to(moe);
    const auto& state = require_own(comm).state;
    const cuda::Queue queue = destination_of(require(stream, "stream"), nullptr).queue;
    state->watchdog.share_shortage([&] {
      run_or_group(state, cuda::make_exchange(state, read_whole(config, "config"), queue, deliver));
    });
  });
}

tutti_status tutti_moe_destroy(tutti_moe* moe) {
  return guard([&] {
    if (moe == nullptr || moe->state->inherited()) return;
    const cuda::Sweeper sweeper(!moe->state->context().row_mover->works_on_host());
    delete moe;
  });
}

tutti_status tutti_moe_local_experts(const tutti_moe* moe, int rank, const int** ids, int* count) {
  return guard([&] {
    const moe::Shape& shape = require(moe, "moe").state->shape();
    require_range("the rank", rank, 0, shape.ranks - 1);
    require(ids, "ids") = shape.placement.experts_on(rank).data();
    require(count, "count") = static_cast<int>(shape.placement.experts_on(rank).size());
  });
}

tutti_status tutti_moe_load(tutti_moe* moe, uint64_t* choices, int reset) {
  return guard([&] {
    moe::Exchange& exchange = own(*require(moe, "moe").state);
    exchange.read_load(std::span(&require(choices, "choices"), exchange.shape().experts), reset != 0);
  });
}

tutti_status tutti_moe_dispatch(tutti_moe* moe, tutti_moe_batch** batch, const tutti_moe_tokens* tokens) {
  return guard([&] { send_tokens(moe, batch, tokens, true); });
}

tutti_status tutti_moe_dispatch_send(tutti_moe* moe, tutti_moe_batch** batch,
                                     const tutti_moe_tokens* tokens) {
  return guard([&] { send_tokens(moe, batch, tokens, false); });
}

tutti_status tutti_moe_dispatch_receive(tutti_moe_batch* batch) {
  return guard([&] { exchange_of(batch).receive_tokens(*reinterpret_cast<moe::Batch*>(batch)); });
}

tutti_status tutti_moe_batch_view(const tutti_moe_batch* batch, tutti_moe_view* view) {
  return guard([&] {
    const moe::Batch& state = batch_of(batch);
    require_size(require(view, "view"), sizeof *view, "view", kSizeAdvice);
    if (!state.has_arrived) fail(TUTTI_INVALID_ARGUMENT, "the batch has not been received");
    *view = state.view(state.exchange->shape());
  });
}

tutti_status tutti_moe_batch_outputs(tutti_moe_batch* batch, void** rows) {
  return guard([&] {
    void*& room = result(rows, "rows");
    room = exchange_of(batch).lend_outputs(batch_of(batch));
  });
}

tutti_status tutti_moe_batch_destroy(tutti_moe_batch* batch) {
  return guard([&] {
    if (batch != nullptr && !batch_of(batch).exchange->inherited())
      moe::Exchange::give_back(*reinterpret_cast<moe::Batch*>(batch));
  });
}

tutti_status tutti_moe_combine(tutti_moe_batch* batch, const tutti_moe_results* results) {
  return guard(
      [&] { exchange_of(batch).send_outputs(batch_of(batch), read_whole(results, "results"), true); });
}

tutti_status tutti_moe_combine_send(tutti_moe_batch* batch, const tutti_moe_results* results) {
  return guard(
      [&] { exchange_of(batch).send_outputs(batch_of(batch), read_whole(results, "results"), false); });
}

tutti_status tutti_moe_combine_receive(tutti_moe_batch* batch) {
  return guard([&] { exchange_of(batch).receive_outputs(batch_of(batch)); });
}
