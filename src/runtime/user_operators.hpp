// The pre-multiplied sums of one communicator. Any thread may use it.
#pragma once

#include <map>
#include <mutex>

#include "base/types.hpp"

namespace tutti::core {

class UserOperators {
 public:
  tutti_op create(const void* scalar, tutti_type type);
  void destroy(tutti_op op);
  Scalar weight(tutti_op op, tutti_type type) const;

 private:
  struct Entry {
    Scalar weight;
    tutti_type type;
  };

  mutable std::mutex mutex_;
  std::map<tutti_op, Entry> entries_;
};

}  // namespace tutti::core
