// The pre-multiplied sums of one communicator. Any thread may use it.
#pragma once

#include <map>
#include <mutex>

#include "base/types.hpp"

namespace tutti::core {

// A scalar, or the place from which it is to be read later.
struct Weight {
  // In the weight_type of `type`, as `value` is.
  Scalar read() const { return source == nullptr ? value : read_source(); }
  Scalar read_source() const;

  Scalar value;
  // One element of `type`.
  const void* source = nullptr;
  tutti_type type{};
};

class UserOperators {
 public:
  tutti_op create(const void* scalar, tutti_type type, bool deferred);
  tutti_op create(double scalar, tutti_type type);
  void destroy(tutti_op op);
  Weight weight(tutti_op op, tutti_type type) const;

 private:
  tutti_op add(Weight weight);

  mutable std::mutex mutex_;
  std::map<tutti_op, Weight> entries_;
};

}  // namespace tutti::core
