#include "mpi/calls/packing.hpp"

#include <fmt/core.h>

namespace tutti::mpi {

[[gnu::noinline]] void refuse_lengths(int sender, std::size_t sent, int receiver, std::size_t expected) {
  throw Error(TUTTI_INVALID_ARGUMENT,
              fmt::format("the counts disagree: rank {} sends {} bytes to rank {}, which expects {}", sender,
                          sent, receiver, expected));
}

void Image::lay_out(std::span<std::size_t> offsets) {
  std::size_t total = 0;
  for (const Buffer& buffer : buffers_) {
    total += buffer.bytes();
    // Displacements may be negative.
    if (buffer.bytes() != 0 && (data_ == nullptr || std::less()(buffer.at, data_))) data_ = buffer.at;
  }
  if (is_copy_) data_ = copy_.allocate(total);
  for (std::size_t block = 0, next = 0; block < offsets.size(); next += buffers_[block++].bytes()) {
    const Buffer& buffer = buffers_[block];
    offsets[block] = is_copy_ ? next : buffer.bytes() == 0 ? 0 : buffer.at - data_;
  }
}

void Image::pack() const {
  for (std::byte* next = data_; const Buffer& buffer : buffers_) {
    buffer.type.pack(buffer.at, buffer.count, next, comm_);
    next += buffer.bytes();
  }
}

void Image::unpack() const {
  for (const std::byte* next = data_; const Buffer& buffer : buffers_) {
    buffer.type.unpack(next, buffer.count, buffer.at, comm_);
    next += buffer.bytes();
  }
}

// Programs let buffers overlap in ways that MPI forbids but tolerates, and perhaps only on one rank. Tutti
// refuses those without effect, and then gets copies.
[[gnu::noinline]] bool move_packed(const Call& call, Side in, Side out, const Mover& run) {
  for (bool must_copy = false;; must_copy = true) {
    const Image input(in.buffers, in.offsets, call.comm(), must_copy);
    const Image output(out.buffers, out.offsets, call.comm(), must_copy);
    if (input.is_copy()) input.pack();
    const tutti_status status = run(input.data(), output.data());
    if (status == TUTTI_INVALID_ARGUMENT && !must_copy) continue;
    check(status);
    if (output.is_copy()) output.unpack();
    // MPI might refuse what overlaps.
    return !must_copy && (input.is_copy() || output.is_copy());
  }
}

[[gnu::noinline]] Outcome move_or_leave(const Call& call, Side in, Side out, std::size_t longest,
                                        const Mover& run) {
  Backing::History& history = history_of(call);
  const bool is_left = history.is_left_to_mpi;
  record_call(call, history, longest,
              is_left ? !are_dense(in.buffers, call.comm()) || !are_dense(out.buffers, call.comm())
                      : move_packed(call, in, out, run));
  return is_left ? Outcome::faster_in_mpi : Outcome::taken;
}

}  // namespace tutti::mpi
