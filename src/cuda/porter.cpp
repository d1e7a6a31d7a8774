#include "cuda/porter.hpp"

#include "cuda/watch.hpp"

namespace tutti::core::cuda {
namespace {

// A kernel reads each entry once, so the table stays in pinned memory.
template <class Entry>
const Entry* hand_over(std::vector<Entry>& entries, Flight& flight) {
  auto* const table = reinterpret_cast<Entry*>(flight.borrow_pinned(entries.size() * sizeof(Entry)));
  std::ranges::copy(entries, table);
  entries.clear();
  return table;
}

}  // namespace

// Brings tables to the host, in the stream's order.
class DevicePorter::Fetch {
 public:
  explicit Fetch(const DevicePorter& porter) : porter_(porter) {}
  Fetch(const Fetch&) = delete;
  Fetch& operator=(const Fetch&) = delete;
  ~Fetch() {
    if (flight_) flight_->seal();
  }

  // One that the GPU cannot reach is on the host already.
  template <class T>
  void add(const T*& table, std::size_t bytes, const char* name) {
    if (table == nullptr || bytes == 0 || !is_reachable(table)) return;
    porter_.require_rows(table, bytes, name);
    if (!flight_) flight_ = Flight::begin(porter_.queue_);
    void* const copy = flight_->borrow_pinned(bytes);
    flight_->queue().copy(copy, table, bytes);
    table = static_cast<const T*>(copy);
  }

  Tables finish(std::string_view call) {
    if (flight_) land(*porter_.comm_.lock(), *flight_, call);
    return flight_;
  }

 private:
  const DevicePorter& porter_;
  std::shared_ptr<Flight> flight_;
};

void DevicePorter::require_ready() const {
  const Gpu::Scope scope(*queue_.gpu);
  queue_.require_usable();
}

// The exchange has better words for NULL.
void DevicePorter::require_rows(const void* rows, std::size_t bytes, const char* name) const {
  if (rows != nullptr) require_reachable(*queue_.gpu, rows, bytes, name);
}

moe::Porter::Tables DevicePorter::admit(tutti_moe_tokens& tokens, const moe::Shape& shape) {
  // Nothing of such tokens is read, and the peers must hear why.
  if (tokens.count > shape.max_tokens) return {};
  const Gpu::Scope scope(*queue_.gpu);
  const moe::Encoding encoding = shape.encoding(tokens.quantization);
  require_rows(tokens.rows, tokens.count * (tokens.scales != nullptr ? encoding.data_bytes : shape.row_bytes),
               "rows");
  require_rows(tokens.scales, tokens.count * encoding.scales * sizeof(float), "scales");
  const std::size_t choices = tokens.count * shape.top_k;
  Fetch fetch(*this);
  fetch.add(tokens.weights, choices * sizeof(float), "weights");
  if (tokens.like == nullptr) {
    fetch.add(tokens.expert_ids, choices * (tokens.id_type == TUTTI_I64 ? 8 : 4), "expert_ids");
    fetch.add(tokens.active_tokens, tokens.count, "active_tokens");
    fetch.add(tokens.active_choices, choices, "active_choices");
  }
  return fetch.finish("dispatch");
}

moe::Porter::Tables DevicePorter::admit(tutti_moe_results& results, const moe::Shape& shape, std::size_t rows,
                                        std::size_t tokens) {
  const Gpu::Scope scope(*queue_.gpu);
  require_rows(results.rows, rows * shape.row_bytes, "rows");
  require_rows(results.out, tokens * shape.row_bytes, "out");
  require_rows(results.shared, tokens * shape.row_bytes, "shared");
  Fetch fetch(*this);
  fetch.add(results.weights, tokens * shape.top_k * sizeof(float), "weights");
  return fetch.finish("combine");
}

std::shared_ptr<std::byte> DevicePorter::allocate(std::size_t bytes, bool /*is_dense*/) {
  const Gpu::Scope scope(*queue_.gpu);
  // Batches that grow would otherwise leave all their earlier memory behind.
  queue_.gpu->sweep();
  return allocate_on_device(*queue_.gpu, bytes);
}

void DevicePorter::quantize(const Quantization& row, tutti_type from, tutti_type to) {
  type_ = from;
  quantization_ = {nullptr, 0, row.count, row.group, to != TUTTI_I8, row.power_of_two};
  quantized_.push_back({row.to, row.scales, row.from});
}

void DevicePorter::sum(const WeightedSum& row, tutti_type type) {
  type_ = type;
  columns_ = row.count;
  const auto first = static_cast<std::uint32_t>(terms_.size());
  for (std::size_t term = 0; term < row.rows.size(); ++term)
    terms_.push_back({row.rows[term], row.weights[term]});
  summed_.push_back({row.out, first, static_cast<std::uint32_t>(terms_.size())});
}

void DevicePorter::finish(Communicator& comm, const Signature& call) {
  if (spans_.empty() && quantized_.empty() && summed_.empty()) return;
  const Gpu& gpu = *queue_.gpu;
  const Gpu::Scope scope(gpu);
  const auto flight = Flight::begin(queue_);
  flight->keep(memory_);
  if (const std::size_t count = spans_.size(); count != 0) {
    const GatherJob job{hand_over(spans_, *flight), count};
    queue_.launch(gpu.kernel("gather", TUTTI_U8), &job, count);
  }
  if (quantization_.count = quantized_.size(); quantization_.count != 0) {
    quantization_.rows = hand_over(quantized_, *flight);
    queue_.launch(gpu.kernel("quantize", type_), &quantization_, quantization_.count);
  }
  if (const std::size_t count = summed_.size(); count != 0) {
    const WeightedSumJob job{hand_over(summed_, *flight), hand_over(terms_, *flight), count, columns_};
    queue_.launch(gpu.kernel("weigh", type_), &job, count);
  }
  land(comm, *flight, call.describe());
}

}  // namespace tutti::core::cuda
