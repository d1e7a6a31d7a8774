// The C interface's structs begin with their size, so that releases can add fields.
#pragma once

#include <algorithm>
#include <span>

#include "base/error.hpp"
#include "base/numbers.hpp"

namespace tutti::core {

// `least` is the smallest size that a released header gave it, and `advice` completes "...; ".
template <class Struct>
void require_size(const Struct& given, std::size_t least, const char* name, const char* advice) {
  if (given.size < least || given.size > kPage || given.size % alignof(Struct) != 0)
    fail(TUTTI_INVALID_ARGUMENT, "{}->size is {}; {}", name, given.size, advice);
}

// A program built for an earlier release has fewer fields, and one built for a later release more.
template <class Struct>
Struct read_sized(const Struct& given, std::size_t least, const char* name, const char* advice) {
  require_size(given, least, name, advice);
  Struct whole{};
  const std::span bytes(reinterpret_cast<const char*>(&given), given.size);
  const std::size_t known = std::min(given.size, sizeof whole);
  std::copy_n(bytes.data(), known, reinterpret_cast<char*>(&whole));
  if (std::ranges::any_of(bytes.subspan(known), [](char byte) { return byte != 0; }))
    fail(TUTTI_UNSUPPORTED, "`{}` sets a field that this release lacks; install a newer Tutti", name);
  return whole;
}

}  // namespace tutti::core
