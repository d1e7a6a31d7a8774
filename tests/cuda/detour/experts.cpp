#include <map>
#include <mutex>

#include "detour/mirror.hpp"

using namespace tutti::test;

namespace {

struct ExchangeState {
  std::size_t row_bytes() const { return config.hidden * tutti_type_size(config.type); }

  tutti_moe_config config;
  const CudaStream* stream;
};

// What the test sees in place of a batch's device memory.
struct BatchState {
  ExchangeState exchange;
  std::vector<std::byte> rows{};
  std::vector<float> scales{};
  std::vector<std::byte> outputs{};
  void* lent_room = nullptr;
  // Of the combines in flight.
  std::vector<std::unique_ptr<Mirror>> mirrors{};
};

// A group fills in an exchange's handle only at its end, so an exchange is known by its slot until its first
// use.
struct States {
  std::mutex mutex;
  std::map<tutti_moe**, ExchangeState> awaited;
  std::map<const tutti_moe*, ExchangeState> exchanges;
  std::map<const tutti_moe_batch*, BatchState> batches;

  void settle() {
    for (const auto& [slot, state] : awaited) exchanges.insert_or_assign(*slot, state);
    awaited.clear();
  }
};

States states;

BatchState& state_of(const tutti_moe_batch* batch) {
  const std::lock_guard lock(states.mutex);
  return states.batches.at(batch);
}

tutti_status dispatch(decltype(&tutti_moe_dispatch) original, tutti_moe* moe, tutti_moe_batch** batch,
                      tutti_moe_tokens given) {
  std::unique_lock lock(states.mutex);
  states.settle();
  const ExchangeState exchange = states.exchanges.at(moe);
  lock.unlock();
  const std::size_t hidden = exchange.config.hidden;
  const std::size_t choices = given.count * exchange.config.top_k;
  const std::size_t groups = given.quantization == TUTTI_MOE_FP8 ? (hidden - 1) / TUTTI_MOE_FP8_GROUP + 1 : 1;
  const Mirror mirror(*exchange.stream,
                      {{given.rows, given.count * (given.scales != nullptr ? hidden : exchange.row_bytes())},
                       {given.expert_ids, choices * tutti_type_size(given.id_type)},
                       {given.weights, choices * sizeof(float)},
                       {given.active_choices, choices},
                       {given.scales, given.count * groups * sizeof(float)}});
  // `active_tokens` stays on the host, which is allowed too.
  given.rows = mirror(given.rows);
  given.expert_ids = mirror(given.expert_ids);
  given.weights = mirror(given.weights);
  given.active_choices = mirror(given.active_choices);
  given.scales = mirror(given.scales);
  const tutti_status status = original(moe, batch, &given);
  mirror.copy_back();
  lock.lock();
  states.batches.insert_or_assign(*batch, BatchState{exchange});
  return status;
}

tutti_status send_outputs(decltype(&tutti_moe_combine) original, tutti_moe_batch* batch,
                          tutti_moe_results given) {
  BatchState& state = state_of(batch);
  tutti_moe_view view{};
  view.size = sizeof view;
  TUTTI_ORIGINAL(tutti_moe_batch_view)(batch, &view);
  const std::size_t row_bytes = state.exchange.row_bytes();
  const bool is_lent = state.lent_room != nullptr && given.rows == state.outputs.data();
  if (is_lent) state.exchange.stream->copy(state.lent_room, given.rows, view.row_count * row_bytes);
  auto mirror = std::make_unique<Mirror>(
      *state.exchange.stream,
      std::vector<Mirror::Range>{{given.rows, view.row_count * row_bytes},
                                 {given.out, view.tokens * row_bytes},
                                 {given.shared, view.tokens * row_bytes},
                                 {given.second_shared, view.tokens * row_bytes},
                                 {given.weights, view.tokens * state.exchange.config.top_k * sizeof(float)}});
  given.rows = is_lent ? state.lent_room : (*mirror)(given.rows);
  given.out = (*mirror)(given.out);
  given.shared = (*mirror)(given.shared);
  given.second_shared = (*mirror)(given.second_shared);
  given.weights = (*mirror)(given.weights);
  const tutti_status status = original(batch, &given);
  if (status == TUTTI_OK) state.mirrors.push_back(std::move(mirror));
  return status;
}

tutti_status deliver_outputs(const tutti_moe_batch* batch, tutti_status status) {
  if (status != TUTTI_OK) return status;
  auto& mirrors = state_of(batch).mirrors;
  mirrors.front()->copy_back();
  mirrors.erase(mirrors.begin());
  return status;
}

}  // namespace

tutti_status tutti_moe_create(tutti_moe** moe, tutti_comm* comm, const tutti_moe_config* config) {
  const tutti_status status = tutti_moe_create_cuda(moe, comm, config, own_stream().queue().get());
  if (status != TUTTI_OK) return status;
  const std::lock_guard lock(states.mutex);
  states.awaited.insert_or_assign(moe, ExchangeState{*config, &own_stream()});
  if (*moe != nullptr) states.settle();
  return status;
}

tutti_status tutti_moe_dispatch(tutti_moe* moe, tutti_moe_batch** batch, const tutti_moe_tokens* tokens) {
  return dispatch(TUTTI_ORIGINAL(tutti_moe_dispatch), moe, batch, *tokens);
}

tutti_status tutti_moe_dispatch_send(tutti_moe* moe, tutti_moe_batch** batch,
                                     const tutti_moe_tokens* tokens) {
  return dispatch(TUTTI_ORIGINAL(tutti_moe_dispatch_send), moe, batch, *tokens);
}

tutti_status tutti_moe_batch_view(const tutti_moe_batch* batch, tutti_moe_view* view) {
  const tutti_status status = TUTTI_ORIGINAL(tutti_moe_batch_view)(batch, view);
  if (status != TUTTI_OK) return status;
  BatchState& state = state_of(batch);
  const CudaStream& stream = *state.exchange.stream;
  state.rows.resize(view->row_count * state.exchange.config.hidden * tutti_type_size(view->type));
  state.scales.resize(view->row_count * view->scales_per_row);
  stream.copy(state.rows.data(), std::exchange(view->rows, state.rows.data()), state.rows.size());
  stream.copy(state.scales.data(), std::exchange(view->scales, state.scales.data()),
              state.scales.size() * sizeof(float));
  stream.synchronize();
  return status;
}

tutti_status tutti_moe_batch_outputs(tutti_moe_batch* batch, void** rows) {
  BatchState& state = state_of(batch);
  const tutti_status status = TUTTI_ORIGINAL(tutti_moe_batch_outputs)(batch, &state.lent_room);
  // No row is narrower than a byte for each column.
  state.outputs.resize(state.rows.size() * sizeof(float) + 1);
  *rows = state.outputs.data();
  return status;
}

tutti_status tutti_moe_batch_destroy(tutti_moe_batch* batch) {
  std::unique_lock lock(states.mutex);
  const auto state = states.batches.extract(batch);
  lock.unlock();
  return TUTTI_ORIGINAL(tutti_moe_batch_destroy)(batch);
}

tutti_status tutti_moe_combine(tutti_moe_batch* batch, const tutti_moe_results* results) {
  return deliver_outputs(batch, send_outputs(TUTTI_ORIGINAL(tutti_moe_combine), batch, *results));
}

tutti_status tutti_moe_combine_send(tutti_moe_batch* batch, const tutti_moe_results* results) {
  return send_outputs(TUTTI_ORIGINAL(tutti_moe_combine_send), batch, *results);
}

tutti_status tutti_moe_combine_receive(tutti_moe_batch* batch) {
  return deliver_outputs(batch, TUTTI_ORIGINAL(tutti_moe_combine_receive)(batch));
}
