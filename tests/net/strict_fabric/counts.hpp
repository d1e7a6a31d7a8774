// What the wrapper has seen in this process. Tests get it from the function `strict_fabric_counts`.
#pragma once

#include <atomic>
#include <cstddef>

namespace tutti::test::strict {

struct Counts {
  // Of the latest endpoint.
  std::atomic<int> adapter;
  std::atomic<std::size_t> registrations_made;
  std::atomic<std::size_t> registrations_refused;
  std::atomic<std::size_t> open_registrations;
  std::atomic<std::size_t> registered_bytes;
  // By RMA.
  std::atomic<std::size_t> bytes_written;
  // Where the registration begins that the latest remote write has landed in.
  std::atomic<const std::byte*> latest_target;
};

}  // namespace tutti::test::strict
