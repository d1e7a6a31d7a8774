// Work on a CUDA stream that waits for no peer, and for whose end the calling thread waits. Its members need
// the GPU's Scope.
#pragma once

#include "comm/communicator.hpp"
#include "cuda/memory.hpp"
#include "cuda/queue.hpp"

namespace tutti::core::cuda {

// If it ends before the stream has passed it, what it uses lasts until a later sweep finds it done.
class Submission {
 public:
  explicit Submission(const Queue& queue);
  Submission(const Submission&) = delete;
  Submission& operator=(const Submission&) = delete;
  ~Submission();

  void keep(std::shared_ptr<const void> resource) { state_->resources.push_back(std::move(resource)); }
  std::byte* borrow_pinned(std::size_t bytes);
  // Returns once the stream has passed it. Its pinned memory lasts as long as the result.
  std::shared_ptr<const void> finish(Communicator& comm, std::string_view call);

 private:
  struct State {
    bool is_complete() const { return complete->load(std::memory_order_acquire) != 0; }

    std::vector<std::shared_ptr<const void>> resources;
    Counter* complete = nullptr;
  };
  class Wait;

  void seal();

  Queue queue_;
  std::shared_ptr<State> state_ = std::make_shared<State>();
  bool is_sealed_ = false;
};

}  // namespace tutti::core::cuda
