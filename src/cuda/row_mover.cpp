#include "cuda/row_mover.hpp"

namespace tutti::core::cuda {
namespace {

template <class Entry>
const Entry* pin_table(std::vector<Entry>& entries, Submission& submission) {
  auto* const table = reinterpret_cast<Entry*>(submission.borrow_pinned(entries.size() * sizeof(Entry)));
  std::ranges::copy(entries, table);
  entries.clear();
  return table;
}

}  // namespace

// Brings tables to the host, in the stream's order.
class DeviceRowMover::Fetch {
 public:
  explicit Fetch(const DeviceRowMover& row_mover) : row_mover_(row_mover) {}

  template <class T>
  void add(const T*& table, std::size_t bytes, const char* name) {
    if (table == nullptr || bytes == 0 || !needs_fetching(table)) return;
    row_mover_.require_rows(table, bytes, 1, name);
    void* const copy =
        (submission_ ? *submission_ : submission_.emplace(row_mover_.queue_)).borrow_pinned(bytes);
    row_mover_.queue_.copy(copy, table, bytes);
    table = static_cast<const T*>(copy);
  }

  Tables finish(std::string_view call) {
    return submission_ ? submission_->finish(*row_mover_.comm_.lock(), call) : Tables();
  }

 private:
  const DeviceRowMover& row_mover_;
  std::optional<Submission> submission_;
};

// The memory that batches have let go of, on any thread. Freeing it in the stream's order waits for nothing.
class DeviceRowMover::Dropped {
 public:
  explicit Dropped(Gpu& gpu) : gpu_(gpu) {}
  Dropped(const Dropped&) = delete;
  Dropped& operator=(const Dropped&) = delete;
  ~Dropped() {  // NOLINT(bugprone-exception-escape): a function this small allocates nothing.
    for (const DeviceAddress address : addresses_)
      gpu_.defer([address] {
        driver().free(address);
        return true;
      });
  }

  void add(DeviceAddress address) {
    const std::lock_guard lock(mutex_);
    addresses_.push_back(address);
  }
  void free_on(StreamHandle stream) {
    const std::lock_guard lock(mutex_);
    for (const DeviceAddress address : std::exchange(addresses_, {})) driver().free_in_order(address, stream);
  }

 private:
  Gpu& gpu_;
  std::mutex mutex_;
  std::vector<DeviceAddress> addresses_;
};

DeviceRowMover::DeviceRowMover(const Queue& queue, const std::shared_ptr<Communicator>& comm)
    : queue_(queue), comm_(comm), dropped_(std::make_shared<Dropped>(*queue.gpu)) {}

std::byte* DeviceRowMover::rows_in(const moe::Context& context, moe::Area area, std::size_t bytes) {
  const Gpu::Scope scope(*queue_.gpu);
  return memory_->rows_in(*comm_.lock(), context, area, bytes);
}

void DeviceRowMover::prepare_to_read(const moe::Context& context, moe::Direction direction, int region) {
  const Gpu::Scope scope(*queue_.gpu);
  memory_->prepare_to_read(*comm_.lock(), context, direction, region);
}

void DeviceRowMover::require_ready() const {
  const Gpu::Scope scope(*queue_.gpu);
  queue_.require_usable();
}

// The exchange refuses NULL with a better message.
void DeviceRowMover::require_rows(const void* rows, std::size_t count, std::size_t element,
                                  const char* name) const {
  if (rows == nullptr || count == 0) return;
  if (address_of(rows) % element != 0)
    fail(TUTTI_INVALID_ARGUMENT, "`{}` is not aligned to its {}-byte elements", name, element);
  require_reachable(*queue_.gpu, rows, count * element, name);
}

moe::RowMover::Tables DeviceRowMover::prepare_inputs(tutti_moe_tokens& tokens, const moe::Shape& shape) {
  // Nothing of such tokens is read, and the peers must hear why.
  if (tokens.count > shape.max_tokens) return {};
  const Gpu::Scope scope(*queue_.gpu);
  const moe::Encoding encoding = shape.encoding(tokens.quantization);
  require_rows(tokens.rows, tokens.count * shape.hidden,
               element_size(tokens.scales != nullptr ? encoding.type : shape.type), "rows");
  require_rows(tokens.scales, tokens.count * encoding.scales, sizeof(float), "scales");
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

moe::RowMover::Tables DeviceRowMover::prepare_inputs(tutti_moe_results& results, const moe::Shape& shape,
                                                     std::size_t rows, std::size_t tokens) {
  const Gpu::Scope scope(*queue_.gpu);
  require_rows(results.rows, rows * shape.hidden, element_size(shape.type), "rows");
  require_rows(results.out, tokens * shape.hidden, element_size(shape.type), "out");
  require_rows(results.shared, tokens * shape.hidden, element_size(shape.type), "shared");
  require_rows(results.second_shared, tokens * shape.hidden, element_size(shape.type), "second_shared");
  Fetch fetch(*this);
  fetch.add(results.weights, tokens * shape.top_k * sizeof(float), "weights");
  return fetch.finish("combine");
}

std::shared_ptr<std::byte> DeviceRowMover::allocate(std::size_t bytes, bool /*is_dense*/) {
  const Gpu::Scope scope(*queue_.gpu);
  dropped_->free_on(queue_.stream);
  const DeviceAddress address = queue_.allocate(bytes);
  return {pointer_to(address), [dropped = dropped_, address](std::byte*) { dropped->add(address); }};
}

void DeviceRowMover::quantize(const Quantization& row, tutti_type from, tutti_type to) {
  type_ = from;
  quantization_ = {nullptr, 0, row.count, row.group, to != TUTTI_I8, row.power_of_two};
  quantized_.push_back({row.to, row.scales, row.from});
}

void DeviceRowMover::sum(const WeightedSum& row, tutti_type type) {
  type_ = type;
  columns_ = row.count;
  const auto first = static_cast<std::uint32_t>(terms_.size());
  for (std::size_t term = 0; term < row.rows.size(); ++term)
    terms_.push_back({row.rows[term], row.weights[term]});
  summed_.push_back({row.out, first, static_cast<std::uint32_t>(terms_.size())});
}

// Even without work it waits, since the program may have queued writes to the lent outputs.
void DeviceRowMover::finish(Communicator& comm, const Signature& call) {
  const Gpu& gpu = *queue_.gpu;
  const Gpu::Scope scope(gpu);
  Submission submission(queue_);
  submission.keep(memory_);
  if (const std::size_t count = spans_.size(); count != 0) {
    const GatherJob job{pin_table(spans_, submission), count};
    queue_.launch(gpu.kernel("gather", TUTTI_U8), &job, count);
  }
  if (quantization_.count = quantized_.size(); quantization_.count != 0) {
    quantization_.rows = pin_table(quantized_, submission);
    queue_.launch(gpu.kernel("quantize", type_), &quantization_, quantization_.count);
  }
  if (const std::size_t count = summed_.size(); count != 0) {
    // Every thread reads the terms again for each vector, so they must not lie across the bus.
    const std::size_t bytes = std::span(terms_).size_bytes();
    const PooledMemory terms(queue_, bytes);
    queue_.copy(terms.data(), pin_table(terms_, submission), bytes);
    const WeightedSumJob job{pin_table(summed_, submission), reinterpret_cast<const Term*>(terms.data()),
                             count, columns_};
    queue_.launch(gpu.kernel("weigh", type_), &job, count);
  }
  submission.finish(comm, call.describe(comm.membership.words()));
}

}  // namespace tutti::core::cuda
