#include "moe/threaded_row_mover.hpp"

namespace tutti::core::moe {

void ThreadedRowMover::copy(std::byte* to, const std::byte* from, std::size_t bytes, bool past_cache) {
  if (!defers(bytes)) return RowMover::copy(to, from, bytes, past_cache);
  jobs_.emplace_back(CopyJob{to, from, bytes, past_cache});
}

void ThreadedRowMover::quantize(const Quantization& row, tutti_type from, tutti_type to) {
  if (!defers(row.count * kTypes[from].size)) return RowMover::quantize(row, from, to);
  jobs_.emplace_back(QuantizeJob{row, from, to});
}

void ThreadedRowMover::sum(const WeightedSum& row, tutti_type type) {
  if (!defers(row.rows.size() * row.count * kTypes[type].size)) return RowMover::sum(row, type);
  const std::size_t first = rows_.size();
  rows_.insert(rows_.end(), row.rows.begin(), row.rows.end());
  weights_.insert(weights_.end(), row.weights, row.weights + row.rows.size());
  jobs_.emplace_back(SumJob{first, row.rows.size(), row.out, row.count, type});
}

void ThreadedRowMover::run(const Job& job) {
  if (const auto* const row = std::get_if<CopyJob>(&job))
    RowMover::copy(row->to, row->from, row->bytes, row->past_cache);
  if (const auto* const row = std::get_if<QuantizeJob>(&job))
    RowMover::quantize(row->row, row->from, row->to);
  if (const auto* const row = std::get_if<SumJob>(&job))
    RowMover::sum({std::span(rows_).subspan(row->first, row->terms), weights_.data() + row->first, row->out,
                   row->count},
                  row->type);
}

void ThreadedRowMover::finish(Communicator& /*comm*/, const Signature& /*call*/) {
  bytes_ = 0;
  if (jobs_.empty()) return;
  pool_->split(jobs_.size(), 1, [this](std::size_t first, std::size_t count, int /*thread*/) {
    for (const Job& job : std::span(jobs_).subspan(first, count)) run(job);
  });
  jobs_.clear();
  rows_.clear();
  weights_.clear();
}

}  // namespace tutti::core::moe
