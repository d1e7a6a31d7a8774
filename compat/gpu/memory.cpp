#include "gpu/common.hpp"
#include "host/transfers.hpp"

using namespace tutti::compat;
using namespace tutti::compat::gpu;

namespace {

Status allocate_in(Place place, void** memory, size_t bytes, const char* function = __builtin_FUNCTION()) {
  const auto body = [&] {
    require(memory, "memory") = nullptr;
    Capture::forbid_on_this_thread("allocate");
    *memory = allocate(bytes, place, current_device(kVendor));
  };
  return guard(body, function);
}

std::shared_ptr<Stream> uncaptured_stream(GPU(Stream_t) handle) {
  auto stream = stream_of(handle);
  if (stream->branch().capture)
    fail(Fault::unsupported, "a graph cannot allocate or free here; do that outside the capture");
  return stream;
}

// Only a copy within devices may return before it is done.
void copy_on_default_stream(const Copy& copy) {
  const auto stream = stream_of(nullptr);
  if (copy.stays_on_device() && !stream->is_free()) return copy.enqueue(*stream);
  stream->synchronize();
  copy.run();
}

Copy copy_between(void* to, int to_device, const void* from, int from_device, size_t bytes) {
  for (const int device : {to_device, from_device}) device_at(kVendor, device);
  return {to, from, bytes, Direction::device_to_device};
}

Status refusing_unknown(GPU(MemcpyKind) kind, Status status) {
  return static_cast<unsigned>(kind) > GPU(MemcpyDefault) ? remember(GPU(ErrorInvalidMemcpyDirection))
                                                          : status;
}

template <class CopyRow>
Status by_rows(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
               CopyRow copy_row) {
  if (width > to_pitch || width > from_pitch) return remember(GPU(ErrorInvalidPitchValue));
  Status status = GPU(Success);
  for (size_t row = 0; row < height && status == GPU(Success); ++row)
    status = copy_row(static_cast<std::byte*>(to) + row * to_pitch,
                      static_cast<const std::byte*>(from) + row * from_pitch);
  return status;
}

void check_advice(const void* memory, size_t bytes, int device) {
  accessible(memory, bytes, "the memory");
  if (device != GPU(CpuDeviceId)) device_at(kVendor, device);
}

#ifdef TUTTI_API_IS_HIP
using PointerAttributes = hipPointerAttribute_t;
#else
using PointerAttributes = cudaPointerAttributes;
static_assert(sizeof(PointerAttributes) == 88);
#endif
static_assert(offsetof(PointerAttributes, hostPointer) == 16 && GPU(MemoryTypeManaged) == 3);
static_assert(static_cast<Direction>(GPU(MemcpyDeviceToHost)) == Direction::device_to_host);

}  // namespace

Status GPU(Malloc)(void** memory, size_t bytes) { return allocate_in(Place::device, memory, bytes); }
Status GPU(MallocHost)(void** memory, size_t bytes) { return allocate_in(Place::pinned, memory, bytes); }
Status GPU(HostAlloc)(void** memory, size_t bytes, unsigned /*flags*/) {
  return allocate_in(Place::pinned, memory, bytes);
}
Status GPU(MallocManaged)(void** memory, size_t bytes, unsigned /*flags*/) {
  return allocate_in(Place::managed, memory, bytes);
}

Status GPU(MallocAsync)(void** memory, size_t bytes, GPU(Stream_t) stream) {
  return guard([&] {
    require(memory, "memory") = nullptr;
    *memory = allocate(bytes, Place::device, uncaptured_stream(stream)->device());
  });
}

Status GPU(Free)(void* memory) {
  return guard([&] { release(memory, Place::device, Place::managed); });
}

Status GPU(FreeAsync)(void* memory, GPU(Stream_t) stream) {
  return guard([&] {
    uncaptured_stream(stream);
    release_later(memory, Place::device, Place::managed);
  });
}

Status GPU(FreeHost)(void* memory) {
  return guard([&] { release(memory, Place::pinned, Place::pinned); });
}

#ifdef TUTTI_API_IS_HIP
Status hipHostMalloc(void** memory, size_t bytes, unsigned /*flags*/) {
  return allocate_in(Place::pinned, memory, bytes);
}
Status hipExtMallocWithFlags(void** memory, size_t bytes, unsigned /*flags*/) {
  return allocate_in(Place::device, memory, bytes);
}
Status hipMemcpyHtoD(void* to, const void* from, size_t bytes) {
  return hipMemcpy(to, from, bytes, hipMemcpyHostToDevice);
}
Status hipMemcpyDtoH(void* to, const void* from, size_t bytes) {
  return hipMemcpy(to, from, bytes, hipMemcpyDeviceToHost);
}
Status hipMemcpyDtoD(void* to, const void* from, size_t bytes) {
  return hipMemcpy(to, from, bytes, hipMemcpyDeviceToDevice);
}
Status hipMemcpyHtoDAsync(void* to, const void* from, size_t bytes, hipStream_t stream) {
  return hipMemcpyAsync(to, from, bytes, hipMemcpyHostToDevice, stream);
}
Status hipMemcpyDtoHAsync(void* to, const void* from, size_t bytes, hipStream_t stream) {
  return hipMemcpyAsync(to, from, bytes, hipMemcpyDeviceToHost, stream);
}
Status hipMemcpyDtoDAsync(void* to, const void* from, size_t bytes, hipStream_t stream) {
  return hipMemcpyAsync(to, from, bytes, hipMemcpyDeviceToDevice, stream);
}
Status hipMemcpyWithStream(void* to, const void* from, size_t bytes, hipMemcpyKind kind, hipStream_t stream) {
  const Status status = hipMemcpyAsync(to, from, bytes, kind, stream);
  return status == hipSuccess ? hipStreamSynchronize(stream) : status;
}
Status hipHostFree(void* memory) { return hipFreeHost(memory); }
#endif

Status GPU(HostRegister)(void* memory, size_t bytes, unsigned /*flags*/) {
  return guard([&] {
    if (bytes == 0) fail(Fault::bad_value, "the range is empty; it needs at least one byte");
    add_block({&require(static_cast<std::byte*>(memory), "memory"), bytes, Place::registered,
               current_device(kVendor)},
              nullptr);
  });
}

Status GPU(HostUnregister)(void* memory) {
  return guard([&] {
    release(&require(static_cast<std::byte*>(memory), "memory"), Place::registered, Place::registered);
  });
}

Status GPU(HostGetDevicePointer)(void** on_device, void* on_host, unsigned /*flags*/) {
  return guard([&] {
    if (!block_at(on_host)) fail(Fault::bad_value, "the memory is neither pinned nor registered");
    require(on_device, "on_device") = on_host;
  });
}

Status GPU(MemGetInfo)(size_t* free_bytes, size_t* total_bytes) {
  return guard([&] {
    require(free_bytes, "free_bytes") = free_memory(current_device(kVendor));
    require(total_bytes, "total_bytes") = total_memory();
  });
}

Status GPU(PointerGetAttributes)(PointerAttributes* attributes, const void* pointer) {
  return guard([&] {
    const auto block = block_at(pointer);
    require(attributes, "attributes") = {};
    attributes->type = !block                           ? GPU(MemoryTypeUnregistered)
                       : block->is_on_device()          ? GPU(MemoryTypeDevice)
                       : block->place == Place::managed ? GPU(MemoryTypeManaged)
                                                        : GPU(MemoryTypeHost);
    constexpr int kNoDevice = -2;
    attributes->device = block ? block->device.ordinal : kNoDevice;
    if (block) attributes->devicePointer = const_cast<void*>(pointer);
    if (!block || !block->is_on_device()) attributes->hostPointer = const_cast<void*>(pointer);
#ifdef TUTTI_API_IS_HIP
    attributes->isManaged = attributes->type == hipMemoryTypeManaged ? 1 : 0;
#endif
  });
}

Status GPU(Memcpy)(void* to, const void* from, size_t bytes, GPU(MemcpyKind) kind) {
  return refusing_unknown(kind, guard([&] {
                            copy_on_default_stream({to, from, bytes, static_cast<Direction>(kind)});
                          }));
}

Status GPU(MemcpyAsync)(void* to, const void* from, size_t bytes, GPU(MemcpyKind) kind,
                        GPU(Stream_t) stream) {
  return refusing_unknown(
      kind, guard([&] { Copy(to, from, bytes, static_cast<Direction>(kind)).enqueue(*stream_of(stream)); }));
}

Status GPU(MemcpyPeer)(void* to, int to_device, const void* from, int from_device, size_t bytes) {
  return guard([&] {
    const Copy copy = copy_between(to, to_device, from, from_device, bytes);
    for (const int device : {to_device, from_device}) synchronize_device(device_at(kVendor, device));
    copy_on_default_stream(copy);
  });
}

Status GPU(MemcpyPeerAsync)(void* to, int to_device, const void* from, int from_device, size_t bytes,
                            GPU(Stream_t) stream) {
  return guard([&] { copy_between(to, to_device, from, from_device, bytes).enqueue(*stream_of(stream)); });
}

Status GPU(MallocPitch)(void** memory, size_t* pitch, size_t width, size_t height) {
  constexpr size_t kRowAlignment = 256;
  const Status status = guard([&] {
    require(pitch, "pitch") = (width + kRowAlignment - 1) / kRowAlignment * kRowAlignment;
    if (width > total_memory() || (width != 0 && height > total_memory() / width))
      fail(Fault::no_memory, "cannot allocate {} rows of {} bytes", height, width);
  });
  return status == GPU(Success) ? allocate_in(Place::device, memory, *pitch * height) : status;
}

Status GPU(Memcpy2D)(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                     size_t height, GPU(MemcpyKind) kind) {
  return by_rows(to, to_pitch, from, from_pitch, width, height,
                 [&](void* row, const void* source) { return GPU(Memcpy)(row, source, width, kind); });
}

Status GPU(Memcpy2DAsync)(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                          size_t height, GPU(MemcpyKind) kind, GPU(Stream_t) stream) {
  return by_rows(to, to_pitch, from, from_pitch, width, height, [&](void* row, const void* source) {
    return GPU(MemcpyAsync)(row, source, width, kind, stream);
  });
}

Status GPU(Memset2D)(void* memory, size_t pitch, int byte, size_t width, size_t height) {
  return by_rows(memory, pitch, memory, pitch, width, height,
                 [&](void* row, const void*) { return GPU(Memset)(row, byte, width); });
}

Status GPU(Memset2DAsync)(void* memory, size_t pitch, int byte, size_t width, size_t height,
                          GPU(Stream_t) stream) {
  return by_rows(memory, pitch, memory, pitch, width, height,
                 [&](void* row, const void*) { return GPU(MemsetAsync)(row, byte, width, stream); });
}

// All memory is where it is needed.
Status GPU(StreamAttachMemAsync)(GPU(Stream_t) stream, void* memory, size_t bytes, unsigned /*flags*/) {
  return GPU(MemPrefetchAsync)(memory, bytes, GPU(CpuDeviceId), stream);
}

Status GPU(MemPrefetchAsync)(const void* memory, size_t bytes, int device, GPU(Stream_t) stream) {
  return guard([&] {
    stream_of(stream);
    check_advice(memory, bytes, device);
  });
}

Status GPU(MemAdvise)(const void* memory, size_t bytes, GPU(MemoryAdvise) /*advice*/, int device) {
  return guard([&] { check_advice(memory, bytes, device); });
}

Status GPU(Memset)(void* memory, int byte, size_t bytes) {
  return guard([&] {
    const Fill fill(memory, byte, bytes);
    const auto stream = stream_of(nullptr);
    // As in CUDA, host memory is filled before this returns.
    const auto block = block_at(memory);
    if (!block || block->place == Place::pinned || block->place == Place::registered)
      stream->synchronize();
    else if (!stream->is_free())
      return fill.enqueue(*stream);
    fill.run();
  });
}

Status GPU(MemsetAsync)(void* memory, int byte, size_t bytes, GPU(Stream_t) stream) {
  return guard([&] { Fill(memory, byte, bytes).enqueue(*stream_of(stream)); });
}
