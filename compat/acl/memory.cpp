#include "acl/common.hpp"
#include "host/transfers.hpp"

using namespace tutti::compat;
using namespace tutti::compat::acl;

namespace {

size_t within(size_t capacity, size_t bytes) {
  if (bytes > capacity)
    fail(Fault::bad_value, "{} bytes do not fit the destination, which is said to hold {}", bytes, capacity);
  return bytes;
}

}  // namespace

aclError aclrtMalloc(void** memory, size_t bytes, aclrtMemMallocPolicy /*policy*/) {
  return guard([&] {
    require(memory, "memory") = nullptr;
    *memory = allocate(bytes, Place::device, own_device());
  });
}

aclError aclrtMallocHost(void** memory, size_t bytes) {
  return guard([&] {
    require(memory, "memory") = nullptr;
    *memory = allocate(bytes, Place::pinned, own_device());
  });
}

aclError aclrtFree(void* memory) {
  return guard([&] { release_later(memory, Place::device, Place::device); });
}

aclError aclrtFreeHost(void* memory) {
  return guard([&] { release_later(memory, Place::pinned, Place::pinned); });
}

aclError aclrtGetMemInfo(aclrtMemAttr /*attribute*/, size_t* free_bytes, size_t* total_bytes) {
  return guard([&] {
    require(free_bytes, "free_bytes") = free_memory(own_device());
    require(total_bytes, "total_bytes") = total_memory();
  });
}

// Unlike CUDA's, the blocking forms wait for no stream.
aclError aclrtMemcpy(void* to, size_t capacity, const void* from, size_t bytes, aclrtMemcpyKind kind) {
  return guard([&] { Copy(to, from, within(capacity, bytes), static_cast<Direction>(kind)).run(); });
}

aclError aclrtMemset(void* memory, size_t capacity, int32_t byte, size_t bytes) {
  return guard([&] { Fill(memory, byte, within(capacity, bytes)).run(); });
}

aclError aclrtMemcpyAsync(void* to, size_t capacity, const void* from, size_t bytes, aclrtMemcpyKind kind,
                          aclrtStream stream) {
  return guard([&] {
    Copy(to, from, within(capacity, bytes), static_cast<Direction>(kind)).enqueue(*stream_of(stream));
  });
}

aclError aclrtMemsetAsync(void* memory, size_t capacity, int32_t byte, size_t bytes, aclrtStream stream) {
  return guard([&] { Fill(memory, byte, within(capacity, bytes)).enqueue(*stream_of(stream)); });
}
