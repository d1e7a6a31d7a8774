// The pre-multiplied sums of one communicator. Any thread may use it.
#pragma once

#include <cstring>
#include <map>
#include <mutex>

#include "base/types.hpp"

namespace tutti::core {

// A scalar, or the place from which it is to be read later.
struct Weight {
  Scalar read() const {
    Scalar scalar = value;
    if (source != nullptr) std::memcpy(scalar.bytes.data(), source, bytes);
    return scalar;
  }

  Scalar value;
  const void* source = nullptr;
  std::size_t bytes = 0;
};

class UserOperators {
 public:
  tutti_op create(const void* scalar, tutti_type type, bool deferred);
  void destroy(tutti_op op);
  Weight weight(tutti_op op, tutti_type type) const;

 private:
  struct Entry {
    Weight weight;
    tutti_type type;
  };

  mutable std::mutex mutex_;
  std::map<tutti_op, Entry> entries_;
};

}  // namespace tutti::core
