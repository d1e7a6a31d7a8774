// A program's CUDA stream. Only the thread that makes a call adds to it, so that the call has its place among
// the program's own work. All members need the GPU's Scope.
#pragma once

#include "cuda/gpu.hpp"

namespace tutti::core::cuda {

struct Queue {
  // Refuses one of another context, and one that is being captured.
  void require_usable() const;

  void copy(void* to, const void* from, std::size_t bytes) const;
  // The word changes once all that earlier work has written can be seen.
  void write(const void* word, std::uint64_t value) const;
  // No kernel runs meanwhile. It ends when the word is at least `value`.
  void wait(const void* word, std::uint64_t value) const;
  // `blocks` is how many the job could keep busy.
  void launch(Function kernel, const void* job, std::size_t blocks) const;

  Gpu* gpu;
  StreamHandle stream;
};

}  // namespace tutti::core::cuda
