#include "kernel/symbols.hpp"

#include <tutti_compat/kernel/runtime.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <span>

#include "host/failure.hpp"

namespace tutti::compat::kernel {
namespace {

struct Symbol {
  Range initial;
  bool is_managed;
  // By physical device. Threads keep references to them, so they are never freed.
  std::map<int, std::byte*> copies{};
};

struct Symbols {
  Symbol* holding(const void* address) {
    const auto entry = by_address.lower_bound(address);
    return entry != by_address.end() && entry->second.initial.holds(address, 1) ? &entry->second : nullptr;
  }

  std::byte* copy_of(Symbol& symbol, Device device) {
    if (symbol.is_managed) return static_cast<std::byte*>(symbol.initial.memory);
    std::byte*& copy = symbol.copies[device.physical];
    if (copy != nullptr) return copy;
    constexpr std::size_t kAlignment = 256;
    copy = static_cast<std::byte*>(
        std::aligned_alloc(kAlignment, (symbol.initial.bytes / kAlignment + 1) * kAlignment));
    if (copy == nullptr) throw std::bad_alloc();
    initialize(copy, symbol, device);
    return copy;
  }

  // A first value may point into another symbol, and then means that device's copy.
  void initialize(std::byte* copy, const Symbol& symbol, Device device) {
    std::memcpy(copy, symbol.initial.memory, symbol.initial.bytes);
    for (void*& word : std::span(reinterpret_cast<void**>(copy), symbol.initial.bytes / sizeof(void*)))
      if (Symbol* const target = word == nullptr ? nullptr : holding(word))
        word = copy_of(*target, device) + target->initial.offset_of(word);
  }

  ForkSafeMutex mutex;
  // Highest first, so that lower_bound finds the symbol that an address may lie in.
  std::map<const void*, Symbol, std::greater<>> by_address;
};

Symbols& symbols() {
  static auto* const all = new Symbols;
  return *all;
}

}  // namespace

Range copy_of_symbol(const void* initial, Device device) {
  std::unique_lock lock(symbols().mutex);
  const auto entry = symbols().by_address.find(initial);
  if (entry == symbols().by_address.end())
    fail(Fault::bad_symbol,
         "the symbol is no __device__ or __constant__ variable that may change; pass the variable itself");
  const Range copy{symbols().copy_of(entry->second, device), entry->second.initial.bytes};
  if (entry->second.is_managed) return copy;
  lock.unlock();
  try {
    // So that copies know which way they go.
    if (!block_at(copy.memory))
      add_block({static_cast<std::byte*>(copy.memory), copy.bytes, Place::device, device}, nullptr);
  } catch (const Failure& failure) {
    if (failure.fault != Fault::already_registered) throw;
  }
  return copy;
}

void reset_symbols(Device device) {
  const std::lock_guard lock(symbols().mutex);
  for (auto& [address, symbol] : symbols().by_address)
    if (const auto copy = symbol.copies.find(device.physical); copy != symbol.copies.end())
      symbols().initialize(copy->second, symbol, device);
}

}  // namespace tutti::compat::kernel

using namespace tutti::compat;
using namespace tutti::compat::kernel;

bool tutti_compat::add_symbol(const volatile void* initial, size_t bytes, bool is_managed) noexcept {
  return attempt("a device variable", [&] {
           void* const address = const_cast<void*>(initial);
           const std::lock_guard lock(symbols().mutex);
           symbols().by_address.emplace(address, Symbol{{address, bytes}, is_managed});
         }) == Fault::none;
}

void* tutti_compat::symbol_here(const volatile void* initial) {
  void* const address = const_cast<void*>(initial);
  if (!served_device()) return address;
  const std::lock_guard lock(symbols().mutex);
  Symbol* const symbol = symbols().holding(address);
  return symbol == nullptr ? address : symbols().copy_of(*symbol, *served_device());
}
