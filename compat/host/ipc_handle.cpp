#include "host/ipc_handle.hpp"

#include <random>

#include "host/failure.hpp"
#include "host/fork.hpp"

namespace tutti::compat {
namespace {

// Processes in different containers may have one pid.
struct ProcessName {
  std::uint64_t value = std::uint64_t{std::random_device()()} << 32 | std::random_device()();
};

}  // namespace

IpcHandle IpcHandle::offer(Kind kind, void* pages, std::size_t bytes) {
  IpcHandle handle{kind, of_this_process<ProcessName>().value, bytes, {}, {}};
  require_ok(tutti_mem_export(pages, &handle.key));
  return handle;
}

std::shared_ptr<void> IpcHandle::open(Kind wanted) const {
  const char* const source = wanted == Kind::memory ? "IpcGetMemHandle" : "IpcGetEventHandle";
  if (kind != wanted || bytes == 0 || unused != decltype(unused){})
    fail(Fault::bad_handle, "the handle is not from {}; copy all of its 64 bytes", source);
  if (process == of_this_process<ProcessName>().value)
    fail(Fault::misuse, "a process cannot open its own handle; use what it gave to {}", source);
  void* memory = nullptr;
  std::size_t length = 0;
  const tutti_status status = tutti_mem_import(&memory, &length, &key);
  if (status == TUTTI_INVALID_ARGUMENT)
    fail(Fault::bad_handle,
         "the handle is stale or from another host; its process must keep what it gave to {} until it is "
         "opened",
         source);
  require_ok(status);
  std::shared_ptr<void> pages(memory, tutti_mem_close);
  if (bytes > length) fail(Fault::bad_handle, "the handle is damaged; copy all of its 64 bytes");
  return pages;
}

}  // namespace tutti::compat
