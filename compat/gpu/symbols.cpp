#include "kernel/symbols.hpp"

#include "gpu/common.hpp"

using namespace tutti::compat;
using namespace tutti::compat::gpu;

namespace {

template <class Copy>
Status copy_at(const void* symbol, size_t offset, size_t bytes, Copy copy,
               const char* function = __builtin_FUNCTION()) {
  std::byte* place = nullptr;
  const auto find = [&] {
    const Range whole = kernel::copy_of_symbol(symbol, current_device(kVendor));
    if (offset > whole.bytes || bytes > whole.bytes - offset)
      fail(Fault::bad_value, "{} bytes at offset {} overrun the symbol, which has {}", bytes, offset,
           whole.bytes);
    place = static_cast<std::byte*>(whole.memory) + offset;
  };
  const Status status = guard(find, function);
  return status == GPU(Success) ? copy(place) : status;
}

}  // namespace

Status GPU(GetSymbolAddress)(void** address, const void* symbol) {
  return guard(
      [&] { require(address, "address") = kernel::copy_of_symbol(symbol, current_device(kVendor)).memory; });
}

Status GPU(GetSymbolSize)(size_t* bytes, const void* symbol) {
  return guard(
      [&] { require(bytes, "bytes") = kernel::copy_of_symbol(symbol, current_device(kVendor)).bytes; });
}

Status GPU(MemcpyToSymbol)(const void* symbol, const void* from, size_t bytes, size_t offset,
                           GPU(MemcpyKind) kind) {
  return copy_at(symbol, offset, bytes, [&](void* to) { return GPU(Memcpy)(to, from, bytes, kind); });
}

Status GPU(MemcpyFromSymbol)(void* to, const void* symbol, size_t bytes, size_t offset,
                             GPU(MemcpyKind) kind) {
  return copy_at(symbol, offset, bytes, [&](void* from) { return GPU(Memcpy)(to, from, bytes, kind); });
}

Status GPU(MemcpyToSymbolAsync)(const void* symbol, const void* from, size_t bytes, size_t offset,
                                GPU(MemcpyKind) kind, GPU(Stream_t) stream) {
  return copy_at(symbol, offset, bytes,
                 [&](void* to) { return GPU(MemcpyAsync)(to, from, bytes, kind, stream); });
}

Status GPU(MemcpyFromSymbolAsync)(void* to, const void* symbol, size_t bytes, size_t offset,
                                  GPU(MemcpyKind) kind, GPU(Stream_t) stream) {
  return copy_at(symbol, offset, bytes,
                 [&](void* from) { return GPU(MemcpyAsync)(to, from, bytes, kind, stream); });
}
