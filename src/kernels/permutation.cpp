#include "kernels/permutation.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/types.hpp"

namespace tutti::core {
namespace {

// Unit c of row r in `from` becomes unit r of row c in `to`.
struct Transposition {
  std::byte* to;
  const std::byte* from;
  std::size_t to_stride;
  std::size_t from_stride;
  std::size_t rows;
  std::size_t columns;

  Transposition part(std::size_t row, std::size_t column, std::size_t most_rows, std::size_t most_columns,
                     std::size_t unit) const {
    return {to + column * to_stride + row * unit,
            from + row * from_stride + column * unit,
            to_stride,
            from_stride,
            std::min(most_rows, rows - row),
            std::min(most_columns, columns - column)};
  }
};

[[gnu::always_inline]] inline void transpose_singly(const Transposition& job, std::size_t unit) {
  for (std::size_t column = 0; column < job.columns; ++column)
#pragma GCC unroll 4
    for (std::size_t row = 0; row < job.rows; ++row)
      std::memcpy(job.to + column * job.to_stride + row * unit,
                  job.from + row * job.from_stride + column * unit, unit);
}

// Every processor has vectors of this width, which Highway offers only behind its dispatch.
constexpr std::size_t kVectorBytes = 16;

// Interleaving the two halves of n rows, log2(n) times, transposes them.
template <class Unit, std::size_t... kLane>
[[gnu::always_inline]] inline void transpose_square(const Transposition& job, std::index_sequence<kLane...>) {
  constexpr std::size_t kSide = sizeof...(kLane);
  struct Row {
    [[gnu::vector_size(kVectorBytes)]] Unit lanes;
  };
  std::array<Row, kSide> rows;
  (std::memcpy(&rows[kLane], job.from + kLane * job.from_stride, kVectorBytes), ...);
#pragma GCC unroll 4
  for (std::size_t done = 1; done < kSide; done *= 2) {
    const std::array<Row, kSide> before = rows;
#pragma GCC unroll 8
    for (std::size_t row = 0; row < kSide / 2; ++row) {
      const auto upper = before[row].lanes;
      const auto lower = before[row + kSide / 2].lanes;
      rows[2 * row].lanes = __builtin_shufflevector(upper, lower, (kLane / 2 + kLane % 2 * kSide)...);
      rows[2 * row + 1].lanes =
          __builtin_shufflevector(upper, lower, ((kSide + kLane) / 2 + kLane % 2 * kSide)...);
    }
  }
  (std::memcpy(job.to + kLane * job.to_stride, &rows[kLane], kVectorBytes), ...);
}

template <class Unit>
void transpose_tile(const Transposition job) {
  constexpr std::size_t kUnit = sizeof(Unit);
  constexpr std::size_t kSide = kVectorBytes / kUnit;
  const std::size_t rows = job.rows / kSide * kSide;
  const std::size_t columns = job.columns / kSide * kSide;
  const auto move_square = [&](std::size_t row, std::size_t column) __attribute__((always_inline)) {
    transpose_square<Unit>(job.part(row, column, kSide, kSide, kUnit), std::make_index_sequence<kSide>());
  };
  // Rows that lie far apart may share a set of the cache, so few of those are in use at a time.
  if (job.from_stride > job.to_stride)
    for (std::size_t row = 0; row < rows; row += kSide)
      for (std::size_t column = 0; column < columns; column += kSide) move_square(row, column);
  else
    for (std::size_t column = 0; column < columns; column += kSide)
      for (std::size_t row = 0; row < rows; row += kSide) move_square(row, column);
  if (rows < job.rows) transpose_singly(job.part(rows, 0, kSide, columns, kUnit), kUnit);
  if (columns < job.columns) transpose_singly(job.part(0, columns, job.rows, kSide, kUnit), kUnit);
}

void transpose(const Transposition& job, std::size_t unit) {
  // The lines of a tile stay in the cache until all their units have moved.
  constexpr std::size_t kTile = 128;
  for (std::size_t row = 0; row < job.rows; row += kTile)
    for (std::size_t column = 0; column < job.columns; column += kTile) {
      const Transposition tile = job.part(row, column, kTile, kTile, unit);
      switch (unit) {
        case 1: transpose_tile<std::uint8_t>(tile); break;
        case 2: transpose_tile<std::uint16_t>(tile); break;
        case 4: transpose_tile<std::uint32_t>(tile); break;
        case 8: transpose_tile<std::uint64_t>(tile); break;
        default: transpose_singly(tile, unit);
      }
    }
}

}  // namespace

// NOLINTNEXTLINE(*-member-init): only the first `count_` axes are read.
Permutation::Permutation(const tutti_axis* axes, int count, std::size_t element) : unit_(element) {
  if (count < 0) fail(TUTTI_INVALID_ARGUMENT, "the number of axes is {}; it must not be negative", count);
  if (axes == nullptr && count != 0)
    fail(TUTTI_INVALID_ARGUMENT, "`axes` is NULL but must hold {} axes", count);
  if (std::ranges::count(std::span(axes, count), 0, &tutti_axis::length) != 0) {
    elements_ = 0;
    return;
  }
  for (std::size_t packed_stride = element; count-- > 0;) {
    const std::size_t length = axes[count].length;
    if (length == 1) continue;
    const std::size_t stride = bytes_of(axes[count].stride, element);
    const std::size_t reach = bytes_of(length, packed_stride);
    if (count_ == 0 && stride == unit_)
      unit_ = reach;
    else if (count_ != 0 && stride == axes_[count_ - 1].stride * axes_[count_ - 1].length)
      axes_[count_ - 1].length *= length;
    else
      axes_[count_++] = {length, stride, packed_stride};
    packed_stride = reach;
    elements_ *= length;
  }
  require_dense();
}

void Permutation::require_dense() const {
  std::size_t reach = unit_;
  for (std::size_t found = 0; found < count_; ++found) {
    const auto next = std::ranges::find(axes(), reach, &Axis::stride);
    if (next == axes().end())
      fail(TUTTI_INVALID_ARGUMENT, "the strides leave gaps or overlap; copy the array into a dense one");
    reach *= next->length;
  }
}

std::uint64_t Permutation::hash() const {
  std::uint64_t hash = mix(1, unit_);
  for (const Axis& axis : axes()) hash = mix(mix(hash, axis.length), axis.stride);
  return hash;
}

// Transposes the two axes that are fastest in either order, once for each index of the others.
void Permutation::copy(std::byte* to, const std::byte* from, bool packs) const {
  const auto to_stride = packs ? &Axis::packed_stride : &Axis::stride;
  const auto from_stride = packs ? &Axis::stride : &Axis::packed_stride;
  const Axis& rows = *std::ranges::find(axes(), unit_, to_stride);
  const Axis& columns = *std::ranges::find(axes(), unit_, from_stride);
  Transposition job{to, from, columns.*to_stride, rows.*from_stride, rows.length, columns.length};
  std::array<std::size_t, kMostAxes> indexes;
  std::fill_n(indexes.begin(), count_, 0);
  for (std::size_t carried = 0; carried < count_;) {
    transpose(job, unit_);
    for (carried = 0; carried < count_; ++carried) {
      const Axis& axis = axes_[carried];
      if (&axis == &rows || &axis == &columns) continue;
      if (++indexes[carried] < axis.length) {
        job.to += axis.*to_stride;
        job.from += axis.*from_stride;
        break;
      }
      indexes[carried] = 0;
      job.to -= (axis.length - 1) * (axis.*to_stride);
      job.from -= (axis.length - 1) * (axis.*from_stride);
    }
  }
}

}  // namespace tutti::core
