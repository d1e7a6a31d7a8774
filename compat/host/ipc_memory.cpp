#include "host/ipc_memory.hpp"

#include <cstring>
#include <map>

#include "host/memory.hpp"
#include "host/stream.hpp"

namespace tutti::compat {
namespace {

struct OpenBlock {
  IpcHandle handle;
  // The block owns them, and resetting its device ends it.
  std::weak_ptr<void> pages;
  int openings = 1;
};

struct IpcBlocks {
  std::mutex mutex;
  std::map<void*, OpenBlock> opened;
};

Block exportable_block_at(const void* pointer) {
  accessible(pointer, 1, "the memory");
  const std::optional<Block> block = block_at(pointer);
  if (!block || block->place != Place::device)
    fail(Fault::bad_value, "the memory at {} cannot be exported; allocate it with Malloc in this process",
         pointer);
  return *block;
}

}  // namespace

IpcHandle export_block(const void* pointer) {
  // What queued work wrote while the block moved would be lost.
  if (const Block block = exportable_block_at(pointer); block.shared_base == nullptr)
    synchronize_device(block.device);
  const std::lock_guard lock(of_this_process<IpcBlocks>().mutex);
  const Block block = exportable_block_at(pointer);
  std::byte* const pages = block.shared_base != nullptr ? block.shared_base : move_to_shared_pages(block);
  return IpcHandle::offer(IpcHandle::Kind::memory, pages, block.bytes);
}

void* open_block(const IpcHandle& handle, Device device) {
  auto& [mutex, opened] = of_this_process<IpcBlocks>();
  const std::lock_guard lock(mutex);
  std::erase_if(opened,
                [](const auto& entry) { return entry.second.pages.expired() || !block_at(entry.first); });
  for (auto& [base, known] : opened) {
    if (std::memcmp(&known.handle, &handle, sizeof handle) != 0) continue;
    ++known.openings;
    return base;
  }
  const std::shared_ptr<void> pages = handle.open(IpcHandle::Kind::memory);
  add_block({static_cast<std::byte*>(pages.get()), handle.bytes, Place::imported, device}, pages);
  return opened.emplace(pages.get(), OpenBlock{handle, pages}).first->first;
}

void close_block(void* base) {
  auto& [mutex, opened] = of_this_process<IpcBlocks>();
  std::unique_lock lock(mutex);
  const auto known = opened.find(base);
  if (known == opened.end())
    fail(Fault::bad_value, "the memory at {} is not from IpcOpenMemHandle, or is closed already", base);
  if (--known->second.openings != 0) return;
  opened.erase(known);
  lock.unlock();
  release(base, Place::imported, Place::imported);
}

}  // namespace tutti::compat
