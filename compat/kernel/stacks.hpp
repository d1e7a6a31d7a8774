// The stacks of kernel threads. A process keeps them for reuse, and only touched pages cost memory.
#pragma once

#include <boost/context/stack_context.hpp>
#include <vector>

namespace tutti::compat::kernel {

// What CUDA gives a thread at most.
inline constexpr std::size_t kLocalBytes = 512 << 10;

// Those that one thread of the host has borrowed.
class Stacks {
 public:
  Stacks() = default;
  Stacks(const Stacks&) = delete;
  Stacks& operator=(const Stacks&) = delete;
  ~Stacks();

  boost::context::stack_context take();
  void give_back(const boost::context::stack_context& stack) { free_.push_back(stack); }

 private:
  std::vector<boost::context::stack_context> all_;
  std::vector<boost::context::stack_context> free_;
};

}  // namespace tutti::compat::kernel
