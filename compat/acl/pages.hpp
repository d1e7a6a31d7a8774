// Addresses and pages that a program manages apart.
#pragma once

#include "acl/common.hpp"

namespace tutti::compat::acl {

struct Pages {
  std::shared_ptr<void> memory;
  std::size_t bytes;
  Device device;
};

Registry<Pages>& physical_pages();

// Fails unless they lie in one reservation.
void require_reserved(const void* address, std::size_t bytes);

}  // namespace tutti::compat::acl
