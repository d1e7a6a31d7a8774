// Shares a GPU among kernels that wait. All their blocks must run at once, or one could keep out the very
// kernel that it waits for. Any thread may use it.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "cuda/driver.hpp"

namespace tutti::core::cuda {

class BlockBudget {
 public:
  // A multiprocessor holds two blocks. A quarter is left for launches that get only their least.
  explicit BlockBudget(unsigned multiprocessors) : total_(multiprocessors * 3 / 2) {}

  // Half of what the other streams have left, so that there is some for the next too.
  unsigned offer(StreamHandle stream);
  // The blocks count for as long as the result lives. Those of one stream take turns.
  std::shared_ptr<const void> take(StreamHandle stream, unsigned blocks);

 private:
  struct Share {
    std::size_t launches = 0;
    unsigned most_blocks = 0;
  };

  const unsigned total_;
  std::mutex mutex_;
  std::map<StreamHandle, Share> shares_;
};

}  // namespace tutti::core::cuda
