// The 64 bytes by which another process of this user finds a block of memory or an event.
#pragma once

#include <tutti/tutti.h>

#include <array>
#include <cstdint>
#include <memory>

#pragma GCC visibility push(default)
namespace tutti::compat {

struct IpcHandle {
  // They spell "tuttimem" and "tuttievt".
  enum class Kind : std::uint64_t { memory = 0x6d656d6974747574, event = 0x7476656974747574 };

  // `pages` are from tutti_mem_alloc.
  static IpcHandle offer(Kind kind, void* pages, std::size_t bytes);
  // Maps the pages for as long as the result lives.
  std::shared_ptr<void> open(Kind wanted) const;

  Kind kind;
  std::uint64_t process;
  std::uint64_t bytes;
  tutti_mem_key key;
  std::array<std::uint64_t, 3> unused;
};

}  // namespace tutti::compat
#pragma GCC visibility pop
