#include "shm/shared_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <map>

#include "base/error.hpp"
#include "base/numbers.hpp"
#include "net/own_memory.hpp"

namespace tutti::core {
namespace {

// By file and offset.
using Mappings = std::map<std::pair<FileIdentity, std::size_t>, std::weak_ptr<Mapping>>;

// Guarded by process_mutex().
Mappings& mappings() { return immortal<Mappings>(); }

// A huge page of a file can be mapped only at a multiple of its size.
void* map_aligned(const Descriptor& file, FileRange range) {
  const std::size_t bytes = range.bytes;
  const auto offset = static_cast<off_t>(range.offset);
  if (bytes < kHugePage) return mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), offset);
  const std::size_t length = round_up(bytes, getpagesize());
  void* const room =
      mmap(nullptr, length + kHugePage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (room == MAP_FAILED) return room;
  const std::size_t lead = (0 - reinterpret_cast<std::uintptr_t>(room)) % kHugePage;
  std::byte* const start = static_cast<std::byte*>(room) + lead;
  if (lead != 0) munmap(room, lead);
  munmap(start + length, kHugePage - lead);
  void* const mapped = mmap(start, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file.get(), offset);
  if (const int reason = errno; mapped == MAP_FAILED) {
    munmap(start, length);
    errno = reason;
  }
  return mapped;
}

struct stat status_of(const Descriptor& file) {
  struct stat status {};
  if (fstat(file.get(), &status) != 0) fail_system("measure shared memory");
  return status;
}

}  // namespace

Descriptor create_shared_file(const char* label, std::size_t bytes, Growth growth) {
  Descriptor file = Descriptor::open("create shared memory",
                                     [&] { return memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING); });
  grow_shared_file(file, bytes);
  if (fcntl(file.get(), F_ADD_SEALS,
            F_SEAL_SHRINK | F_SEAL_SEAL | (growth == Growth::never ? F_SEAL_GROW : 0)) != 0)
    fail_system("seal shared memory");
  return file;
}

void grow_shared_file(const Descriptor& file, std::size_t bytes) {
  if (size_of_file(file) >= bytes) return;
  // Past this limit the kernel would answer with a fatal signal.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur)
    fail(TUTTI_SYSTEM_ERROR, "cannot create {} bytes of shared memory; raise the limit with `ulimit -f`",
         bytes);
  if (ftruncate(file.get(), static_cast<off_t>(bytes)) != 0)
    fail_system(fmt::format("create {} bytes of shared memory", bytes));
}

std::size_t size_of_file(const Descriptor& file) { return status_of(file).st_size; }

std::shared_ptr<Mapping> Mapping::of(const Descriptor& file, FileRange range) {
  const struct stat status = status_of(file);
  const FileIdentity identity{status.st_dev, status.st_ino};
  const std::lock_guard lock(process_mutex());
  std::erase_if(mappings(), [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Mapping>& known = mappings()[{identity, range.offset}];
  std::shared_ptr<Mapping> mapping = known.lock();
  if (!mapping) known = mapping = std::make_shared<Mapping>(file, identity, range);
  return mapping;
}

std::shared_ptr<Mapping> Mapping::find(FileIdentity identity) {
  const std::lock_guard lock(process_mutex());
  const auto known = mappings().find({identity, 0});
  return known == mappings().end() ? nullptr : known->second.lock();
}

Mapping::Mapping(const Descriptor& file, FileIdentity identity, FileRange range)
    : data_(static_cast<std::byte*>(map_aligned(file, range))), size_(range.bytes), identity_(identity) {
  if (data_ == MAP_FAILED) fail_system(fmt::format("map {} bytes of shared memory", size_));
  add_own_memory({data_, size_});
}

Mapping::~Mapping() {
  remove_own_memory({data_, size_});
  munmap(data_, size_);
}

void Mapping::gather_into_huge_pages(std::byte* first, std::size_t bytes) {
  // MADV_COLLAPSE of Linux 6.1, which older headers lack. It works where shared memory gets none by itself.
  constexpr int kCollapse = 25;
  const std::size_t lead = (0 - reinterpret_cast<std::uintptr_t>(first)) % kHugePage;
  if (bytes >= lead + kHugePage) madvise(first + lead, round_down(bytes - lead, kHugePage), kCollapse);
}

PrivatePages::PrivatePages(std::size_t bytes)
    : data_(static_cast<std::byte*>(
          mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))),
      size_(bytes) {
  if (data_ == MAP_FAILED) fail_system(fmt::format("map {} bytes of memory", bytes));
}

PrivatePages::~PrivatePages() { munmap(data_, size_); }

}  // namespace tutti::core
