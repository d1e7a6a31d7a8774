#include "collective/calls.hpp"

#include <algorithm>
#include <cstring>

#include "host/memory.hpp"

namespace tutti::compat {
namespace {

using Issue = decltype(Call::issue);

// For elements whose buffer has been checked.
std::size_t bytes_of(Elements elements) { return elements.count * tutti_type_size(elements.type); }

// A rank that lacks the buffer has no blocks.
void* buffer(const void* pointer, Elements elements, std::size_t blocks, const char* name) {
  return accessible(pointer, times(times(elements.count, blocks), tutti_type_size(elements.type)), name);
}

void* source(const void* pointer, Elements elements, std::size_t blocks = 1) {
  return buffer(pointer, elements, blocks, "the send buffer");
}

void* destination(void* pointer, Elements elements, std::size_t blocks = 1) {
  return buffer(pointer, elements, blocks, "the receive buffer");
}

Elements reach_of(const Layout& layout, tutti_type type) {
  std::size_t reach = 0;
  for (std::size_t block = 0; block < layout.counts.size(); ++block) {
    const std::size_t offset = layout.offsets.empty() ? reach : layout.offsets[block];
    if (layout.counts[block] != 0) reach = std::max(reach, times(offset, 1) + times(layout.counts[block], 1));
  }
  return {reach, type};
}

std::size_t on_root(const Target& target, int root, std::size_t blocks) {
  return target.rank() == root ? blocks : 0;
}

void post_unless_empty(Call call, Elements elements) {
  call.bytes = bytes_of(elements);
  elements.count == 0 ? validate(call) : post(std::move(call));
}

// The library's call copies the scalar or its address, so the operator need not outlive it.
template <class Reduce>
auto reducing(const Reduction& reduction, tutti_type type, Reduce reduce) {
  return [=](tutti_comm* comm) {
    if (!reduction.scalar && reduction.scalar_on_device == nullptr) return reduce(comm, reduction.op);
    tutti_op op = TUTTI_SUM;
    require_ok(reduction.scalar
                   ? tutti_op_create_premul_sum(comm, &op, reduction.scalar->data(), type)
                   : tutti_op_create_premul_sum_deferred(comm, &op, reduction.scalar_on_device, type));
    const tutti_status status = reduce(comm, op);
    tutti_op_destroy(comm, op);
    return status;
  };
}

void add_bias(Call& call, const void* bias, void* out, Elements elements) {
  const std::size_t bytes = bytes_of(elements);
  // It may be the output, or overlap it.
  const auto kept = std::make_shared<std::vector<std::byte>>(bytes);
  call.before = [=] { std::memcpy(kept->data(), bias, bytes); };
  call.after = [=] {
    require_ok(tutti_reduce_local(kept->data(), out, elements.count, elements.type, TUTTI_SUM));
  };
}

void post_message(const Target& target, int peer, int direction, const void* memory, Elements elements,
                  Issue issue) {
  if (peer < 0) fail(Fault::bad_value, "the peer is {}; it must be 0 to {}", peer, target.ranks() - 1);
  Call call{target, std::move(issue), peer == target.rank() ? direction : 0};
  call.bytes = bytes_of(elements);
  (direction > 0 ? call.sent : call.received) = {const_cast<void*>(memory), call.bytes};
  post(std::move(call));
}

}  // namespace

std::size_t times(std::size_t count, std::size_t factor) {
  constexpr std::size_t kLargest = std::size_t{1} << 47;
  if (factor != 0 && count > kLargest / factor)
    fail(Fault::bad_value, "a count or offset of {} reaches past 128 TiB; was a negative number passed?",
         count);
  return count * factor;
}

void all_reduce(const Target& target, const void* in, void* out, Elements elements,
                const Reduction& reduction, const void* bias) {
  in = source(in, elements);
  out = destination(out, elements);
  Call call{target, reducing(reduction, elements.type, [=](tutti_comm* comm, tutti_op op) {
              return tutti_all_reduce(comm, in, out, elements.count, elements.type, op);
            })};
  if (bias != nullptr) add_bias(call, buffer(bias, elements, 1, "the bias"), out, elements);
  post_unless_empty(std::move(call), elements);
}

void reduce(const Target& target, const void* in, void* out, Elements elements, const Reduction& reduction,
            int root) {
  in = source(in, elements);
  out = destination(out, elements, on_root(target, root, 1));
  const auto issue = [=](tutti_comm* comm, tutti_op op) {
    return tutti_reduce(comm, in, out, elements.count, elements.type, op, root);
  };
  post_unless_empty({target, reducing(reduction, elements.type, issue)}, elements);
}

void reduce_scatter(const Target& target, const void* in, void* out, Elements elements,
                    const Reduction& reduction) {
  in = source(in, elements, target.ranks());
  out = destination(out, elements);
  const auto issue = [=](tutti_comm* comm, tutti_op op) {
    return tutti_reduce_scatter(comm, in, out, elements.count, elements.type, op);
  };
  post_unless_empty({target, reducing(reduction, elements.type, issue)}, elements);
}

void broadcast(const Target& target, const void* in, void* out, Elements elements, int root) {
  in = source(in, elements, on_root(target, root, 1));
  out = destination(out, elements);
  const auto issue = [=](tutti_comm* comm) {
    return tutti_broadcast(comm, in, out, elements.count, elements.type, root);
  };
  post_unless_empty({target, issue}, elements);
}

void all_gather(const Target& target, const void* in, void* out, Elements elements) {
  in = source(in, elements);
  out = destination(out, elements, target.ranks());
  const auto issue = [=](tutti_comm* comm) {
    return tutti_all_gather(comm, in, out, elements.count, elements.type);
  };
  post_unless_empty({target, issue}, elements);
}

void gather(const Target& target, const void* in, void* out, Elements elements, int root) {
  in = source(in, elements);
  out = destination(out, elements, on_root(target, root, target.ranks()));
  const auto issue = [=](tutti_comm* comm) {
    return tutti_gather(comm, in, out, elements.count, elements.type, root);
  };
  post_unless_empty({target, issue}, elements);
}

void scatter(const Target& target, const void* in, void* out, Elements elements, int root) {
  in = source(in, elements, on_root(target, root, target.ranks()));
  out = destination(out, elements);
  const auto issue = [=](tutti_comm* comm) {
    return tutti_scatter(comm, in, out, elements.count, elements.type, root);
  };
  post_unless_empty({target, issue}, elements);
}

void all_to_all(const Target& target, const void* in, void* out, Elements elements) {
  in = source(in, elements, target.ranks());
  out = destination(out, elements, target.ranks());
  const auto issue = [=](tutti_comm* comm) {
    return tutti_all_to_all(comm, in, out, elements.count, elements.type);
  };
  post_unless_empty({target, issue}, elements);
}

void reduce_scatter_v(const Target& target, const void* in, const Layout& blocks, void* out, tutti_type type,
                      tutti_op op) {
  in = source(in, reach_of(blocks, type));
  out = destination(out, {blocks.counts[target.rank()], type});
  post({target, [=](tutti_comm* comm) {
          return tutti_reduce_scatter_v(comm, in, blocks.counts.data(), blocks.offsets.data(), out, type, op);
        }});
}

void all_gather_v(const Target& target, const void* in, void* out, const Layout& blocks, tutti_type type) {
  in = source(in, {blocks.counts[target.rank()], type});
  out = destination(out, reach_of(blocks, type));
  post({target, [=](tutti_comm* comm) {
          return tutti_all_gather_v(comm, in, out, blocks.counts.data(), blocks.offsets.data(), type);
        }});
}

void all_to_all_v(const Target& target, const void* in, const Layout& in_blocks, void* out,
                  const Layout& out_blocks, tutti_type type) {
  const Elements sent = reach_of(in_blocks, type);
  in = source(in, sent);
  out = destination(out, reach_of(out_blocks, type));
  const auto issue = [=](tutti_comm* comm) {
    return tutti_all_to_all_v(comm, in, in_blocks.counts.data(), in_blocks.offsets.data(), out,
                              out_blocks.counts.data(), out_blocks.offsets.data(), type);
  };
  post({.target = target, .issue = issue, .bytes = bytes_of(sent)});
}

void all_to_all_matrix(const Target& target, const void* in, void* out, const Counts& matrix,
                       tutti_type type) {
  const std::size_t ranks = target.ranks();
  const std::size_t own = target.rank();
  Layout row;
  Layout column;
  for (std::size_t peer = 0; peer < ranks; ++peer) {
    row.counts.push_back(matrix[own * ranks + peer]);
    column.counts.push_back(matrix[peer * ranks + own]);
  }
  in = source(in, reach_of(row, type));
  out = destination(out, reach_of(column, type));
  post({target,
        [=](tutti_comm* comm) { return tutti_all_to_all_matrix(comm, in, out, matrix.data(), type); }});
}

void barrier(const Target& target) { post({target, tutti_barrier}); }

void send(const Target& target, const void* in, Elements elements, int peer) {
  in = source(in, elements);
  post_message(target, peer, 1, in, elements, [=](tutti_comm* comm) {
    return tutti_send(comm, in, elements.count, elements.type, peer, 0);
  });
}

void put_with_signal(const Target& target, const void* in, Elements elements, int peer, tutti_window* window,
                     std::size_t offset, int signal) {
  in = source(in, elements);
  const std::size_t bytes = bytes_of(elements);
  post({target, [=](tutti_comm* comm) {
          return tutti_put_signal(comm, in, bytes, TUTTI_U8, peer, window, offset, signal);
        }});
}

void receive(const Target& target, void* out, Elements elements, int peer) {
  out = destination(out, elements);
  post_message(target, peer, -1, out, elements, [=](tutti_comm* comm) {
    return tutti_recv(comm, out, elements.count, elements.type, peer, 0, nullptr);
  });
}

}  // namespace tutti::compat
