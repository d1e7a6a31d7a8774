#include <tutti/cuda.h>

#include "api/boundary.hpp"
#include "api/handles.hpp"
#include "cuda/comm_state.hpp"

using namespace tutti::api;
using namespace tutti::core;

namespace {

cuda::Queue& cuda_queue_of(tutti_stream* stream) {
  std::optional<cuda::Queue>& queue = require(stream, "stream").device;
  if (!queue) fail(TUTTI_INVALID_ARGUMENT, "the stream is not from tutti_stream_create_cuda");
  return *queue;
}

}  // namespace

tutti_status tutti_stream_hold_on_failure(tutti_stream* stream) {
  return guard([&] { cuda_queue_of(stream).holds_on_failure = true; });
}

tutti_status tutti_comm_announce_cuda_device(tutti_comm* comm, int device) {
  return guard(
      [&] { cuda::CommState::of(*require_own(comm).state).announce(cuda::Gpu::identity_of(device)); });
}

tutti_status tutti_cuda_device_count(int* count) {
  return guard([&] {
    require(count, "count") = 0;
    *count = cuda::device_count();
  });
}

tutti_status tutti_cuda_current_device(int* device) {
  return guard([&] { require(device, "device") = cuda::Gpu::current_ordinal(); });
}

tutti_status tutti_cuda_alloc(void** memory, size_t bytes, int device) {
  return guard([&] {
    void*& handle = result(memory, "memory");
    handle = cuda::allocate_for_program(cuda::Gpu::at(device), bytes);
  });
}

tutti_status tutti_cuda_free(void* memory) {
  return guard([&] {
    if (memory != nullptr) cuda::free_for_program(memory);
  });
}

tutti_status tutti_cuda_record_event(tutti_stream* stream, void* cuda_event) {
  return guard([&] {
    const cuda::Queue& queue = cuda_queue_of(stream);
    if (cuda_event == nullptr) fail(TUTTI_INVALID_ARGUMENT, "`cuda_event` is NULL");
    const cuda::Gpu::Scope scope(*queue.gpu);
    cuda::check(cuda::driver().record_event(static_cast<cuda::EventHandle>(cuda_event), queue.stream),
                "record a CUDA event");
  });
}
