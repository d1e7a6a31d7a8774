#pragma once

#include "moe/context.hpp"

namespace tutti::core::moe {

// From `first` to before `end`.
struct Run {
  std::size_t first;
  std::size_t end;
};

// Calls `visit` with what `earlier` covers and `later` does not. Both ascend.
template <class Visit>
void for_each_vacated(std::span<const Run> earlier, std::span<const Run> later, Visit visit) {
  for (Run rest : earlier) {
    for (; !later.empty() && later.front().first < rest.end; later = later.subspan(1)) {
      if (rest.first < later.front().first) visit(Run{rest.first, later.front().first});
      rest.first = std::max(rest.first, later.front().end);
      if (rest.first >= rest.end) break;
    }
    if (rest.first < rest.end) visit(rest);
  }
}

// Memory from the row mover, which only grows.
class RowBuffer {
 public:
  std::byte* data() const { return memory_.get(); }
  void fit(std::size_t wanted, const Context& context);
  // Zeroes what earlier calls have left outside these rows, which the caller is about to write. Clearing all
  // the rest would touch every page of a batched layout.
  void keep_only(std::span<const Run> rows, std::size_t row_bytes, const Context& context);

 private:
  std::shared_ptr<std::byte> memory_;
  std::size_t bytes_ = 0;
  // The bytes that may not be zero, and room for the next such list.
  std::vector<Run> written_;
  std::vector<Run> next_;
};

inline void RowBuffer::fit(std::size_t wanted, const Context& context) {
  if (memory_ && wanted <= bytes_) return;
  // The next batch is of about this size, and most of a batched layout is never touched.
  const bool is_dense = context.shape.layout != TUTTI_MOE_BATCHED;
  const std::size_t capacity = round_up(is_dense ? wanted + wanted / 4 + 1 : wanted + 1, kPage);
  memory_.reset();
  memory_ = context.row_mover->allocate(capacity, is_dense);
  bytes_ = capacity;
  // Only a host's new pages are zeros.
  written_.assign(context.row_mover->works_on_host() ? 0 : 1, {0, capacity});
}

inline void RowBuffer::keep_only(std::span<const Run> rows, std::size_t row_bytes, const Context& context) {
  next_.clear();
  for (const Run run : rows) next_.push_back({run.first * row_bytes, run.end * row_bytes});
  for_each_vacated(written_, next_,
                   [&](Run run) { context.row_mover->clear(data() + run.first, run.end - run.first); });
  written_.swap(next_);
}

}  // namespace tutti::core::moe
