// NCCL's API on real GPUs. The program brings CUDA's own runtime, and the library checks its buffers and
// streams.
#include "collective/platform.hpp"

#include <tutti/cuda.h>

#include "host/memory.hpp"

namespace tutti::compat {

bool has_real_devices() { return true; }

Device device_at(Vendor /*vendor*/, int ordinal) {
  int count = 0;
  if (tutti_cuda_device_count(&count) != TUTTI_OK) throw Failure(Fault::no_device, tutti_last_error());
  if (ordinal < 0 || ordinal >= count)
    fail(Fault::bad_device, "there is no device {}; it must be 0 to {}", ordinal, count - 1);
  return {ordinal, ordinal};
}

Device current_device(Vendor vendor) {
  int ordinal = 0;
  // Without a GPU, device_at tells why.
  tutti_cuda_current_device(&ordinal);
  return device_at(vendor, ordinal);
}

void* allocate(std::size_t bytes, Place /*place*/, Device device, bool /*for_windows*/) {
  void* memory = nullptr;
  require_ok(tutti_cuda_alloc(&memory, bytes, device.ordinal));
  return memory;
}

void release(void* memory, Place /*place*/, Place /*other_place*/) { require_ok(tutti_cuda_free(memory)); }

std::optional<Block> block_at(const void* /*pointer*/) { return std::nullopt; }

void* accessible(const void* pointer, std::size_t bytes, const char* name) {
  if (pointer == nullptr && bytes != 0)
    fail(Fault::null_pointer, "{} is NULL but must hold {} bytes", name, bytes);
  return const_cast<void*>(pointer);
}

class Stream {
 public:
  std::shared_ptr<const tutti::Stream> queue;
};

std::shared_ptr<Stream> stream_of(void* handle, Rank& rank) {
  return std::make_shared<Stream>(Stream{rank.cuda_stream(handle)});
}

bool defers_calls(const Stream& /*stream*/) { return false; }

std::function<void()> recorder_of(void* event, std::shared_ptr<Stream> stream) {
  return [event, stream = std::move(stream)] {
    require_ok(tutti_cuda_record_event(stream->queue->get(), event));
  };
}

void keep_for_kernels(const std::shared_ptr<void>& /*object*/) {}

void submit(std::vector<Call> calls) {  // NOLINT(performance-unnecessary-value-param): the host's keeps them.
  Group together;
  for (const Call& call : calls) {
    if (call.before)
      fail(Fault::unsupported, "a bias is not offered on real GPUs; add it with a kernel of your own");
    together.use(*call.target.stream->queue);
    require_ok(call.issue(call.target.member->comm()->get()));
  }
  together.end();
}

}  // namespace tutti::compat
