// What ACL's functions share.
#pragma once

#include <acl/acl.h>

#include "host/stream.hpp"

namespace tutti::compat::acl {

aclError error_of(Fault fault);

template <class Body>
aclError guard(Body body, const char* function = __builtin_FUNCTION()) noexcept {
  return error_of(attempt(function, body));
}

inline Device own_device() { return current_device(Vendor::acl); }

// ACL's only special handle is NULL.
inline std::shared_ptr<Stream> stream_of(aclrtStream handle) {
  return handle == nullptr ? Stream::of(nullptr, own_device()) : streams().find(handle);
}

}  // namespace tutti::compat::acl
