#include "program.hpp"

#include <dlfcn.h>

#include <stdexcept>

namespace tutti::test {
namespace {

void* library() {
  static void* const opened = dlopen("libcuda.so.1", RTLD_NOW);
  if (opened == nullptr) throw std::runtime_error("libcuda.so.1 cannot be loaded");
  return opened;
}

StreamHandle create_on(int device, unsigned flags) {
  set_device(device);
  StreamHandle stream = nullptr;
  must(cu().create_stream(&stream, flags));
  return stream;
}

}  // namespace

const ProgramCalls& cu() {
  static const ProgramCalls calls = [] {
    ProgramCalls table{};
#define TUTTI_LOOK_UP(member, symbol, ...) \
  table.member = reinterpret_cast<decltype(table.member)>(dlsym(library(), #symbol));
    TUTTI_FOR_EACH_DRIVER_FUNCTION(TUTTI_LOOK_UP)
    TUTTI_FOR_EACH_PROGRAM_FUNCTION(TUTTI_LOOK_UP)
#undef TUTTI_LOOK_UP
    return table;
  }();
  return calls;
}

const Usage& usage() { return *reinterpret_cast<Usage* (*)()>(dlsym(library(), "fake_cuda_usage"))(); }

void must(Result result) {
  if (result != Result::success)
    throw std::runtime_error("CUDA error " + std::to_string(static_cast<int>(result)));
}

void set_device(int device) {
  Context context = nullptr;
  must(cu().init(0));
  must(cu().retain_context(&context, device));
  must(cu().set_context(context));
}

CudaStream::CudaStream(int device, unsigned flags)
    : device_(device), handle_(create_on(device, flags)), queue_(Stream::cuda(device, handle_)) {}

CudaStream::~CudaStream() {  // NOLINT(bugprone-exception-escape): the driver is loaded by now.
  { const Stream finished = std::move(queue_); }
  cu().destroy_stream(handle_);
}

std::byte* CudaStream::allocate(std::size_t bytes) const {
  set_device(device_);
  DeviceAddress address = 0;
  if (bytes != 0) must(cu().allocate_in_order(&address, bytes, handle_));
  return pointer_to(address);
}

void CudaStream::free(void* memory) const {
  set_device(device_);
  if (memory != nullptr) cu().free_in_order(address_of(memory), handle_);
}

void CudaStream::copy(void* to, const void* from, std::size_t bytes) const {
  set_device(device_);
  if (bytes != 0) must(cu().copy(address_of(to), address_of(from), bytes, handle_));
}

}  // namespace tutti::test
