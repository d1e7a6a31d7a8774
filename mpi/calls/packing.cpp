#include "mpi/calls/packing.hpp"

#include <fmt/core.h>

namespace tutti::mpi {

void require_equal_bytes(const Call& call, std::size_t sent, std::size_t expected) {
  if (sent != expected)
    throw Error(TUTTI_INVALID_ARGUMENT,
                fmt::format("rank {} sends itself {} bytes but expects {}; make its counts and datatypes agree",
                            call.rank(), sent, expected));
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

}  // namespace tutti::mpi
