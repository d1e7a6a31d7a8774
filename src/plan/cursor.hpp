// Where a call stands in its buffers, which gives a plan's steps their lengths and addresses.
#pragma once

#include "base/types.hpp"
#include "plan/geometry.hpp"
#include "plan/layout.hpp"

namespace tutti::core {

struct Reduction;

struct Arithmetic {
  tutti_type type = TUTTI_U8;
  Operator op = Operator::sum;
  // Takes the place of an exact operator's kernel.
  void (*own_kernel)(const Reduction&) = nullptr;
};

struct Binding {
  Layout in;
  Layout out;
  Arithmetic arithmetic{};
  // Each output line is read as input just before it is written, so streaming stores save nothing.
  bool overwrites_input = false;
  // The ranks have compared their counts, and each block goes straight to its reader. So an empty message
  // would tell nobody anything.
  bool omits_empty_messages = false;
};

struct Cursor {
  // Before the first byte the position wraps.
  std::size_t next_position() const {
    return geometry.backwards ? position - geometry.round_bytes : position + geometry.round_bytes;
  }
  bool is_last_round() const { return next_position() >= geometry.block_bytes; }

  // From the start of its block.
  std::size_t offset(const Place& buffer) const { return position + buffer.piece * geometry.piece_bytes; }

  // In bytes of elements, even where the step moves partial sums.
  std::size_t length(const Step& step) const {
    const std::size_t bytes = layout(step.extent).bytes(step.extent.block);
    return std::min(geometry.piece_bytes, bytes - std::min(bytes, offset(step.extent)));
  }
  std::size_t stored_length(const Step& step) const {
    if (!step.partial) [[likely]]
      return length(step);
    return length(step) * widening_of(binding->arithmetic.type, binding->arithmetic.op);
  }
  // Of this rank's own input or output.
  std::byte* address(const Place& buffer) const {
    return layout(buffer).base + (layout(buffer).offset(buffer.block) + offset(buffer));
  }
  const Layout& layout(const Place& buffer) const {
    return buffer.space == Space::in ? binding->in : binding->out;
  }

  const Plan* plan = nullptr;
  const Binding* binding = nullptr;
  Geometry geometry;
  // Where the round begins in each block.
  std::size_t position = 0;
};

}  // namespace tutti::core
