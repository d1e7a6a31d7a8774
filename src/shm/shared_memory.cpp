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

namespace tutti::core {
namespace {

using Mappings = std::map<FileIdentity, std::weak_ptr<Mapping>>;

// Guarded by process_mutex().
Mappings& mappings() { return immortal<Mappings>(); }

// A huge page of a file can be mapped only at a multiple of its size.
void* map_aligned(const Descriptor& file, std::size_t bytes) {
  if (bytes < kHugePage) return mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  const std::size_t length = round_up(bytes, getpagesize());
  void* const room =
      mmap(nullptr, length + kHugePage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (room == MAP_FAILED) return room;
  const std::size_t lead = (0 - reinterpret_cast<std::uintptr_t>(room)) % kHugePage;
  std::byte* const start = static_cast<std::byte*>(room) + lead;
  if (lead != 0) munmap(room, lead);
  munmap(start + length, kHugePage - lead);
  void* const mapped = mmap(start, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file.get(), 0);
  if (const int reason = errno; mapped == MAP_FAILED) {
    munmap(start, length);
    errno = reason;
  }
  return mapped;
}

}  // namespace

Descriptor create_shared_file(const char* label, std::size_t bytes) {
  // Past this limit the kernel would answer with a fatal signal.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur)
    fail(TUTTI_SYSTEM_ERROR, "cannot create {} bytes of shared memory; raise the limit with `ulimit -f`",
         bytes);
  Descriptor file = Descriptor::open("create shared memory",
                                     [&] { return memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING); });
  if (ftruncate(file.get(), static_cast<off_t>(bytes)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
    fail_system(fmt::format("create {} bytes of shared memory", bytes));
  return file;
}

std::shared_ptr<Mapping> Mapping::of(const Descriptor& file) {
  struct stat status {};
  if (fstat(file.get(), &status) != 0) fail_system("measure shared memory");
  const std::lock_guard lock(process_mutex());
  std::erase_if(mappings(), [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Mapping>& known = mappings()[{status.st_dev, status.st_ino}];
  std::shared_ptr<Mapping> mapping = known.lock();
  if (!mapping)
    known = mapping =
        std::make_shared<Mapping>(file, FileIdentity{status.st_dev, status.st_ino}, status.st_size);
  return mapping;
}

std::shared_ptr<Mapping> Mapping::find(FileIdentity identity) {
  const std::lock_guard lock(process_mutex());
  const auto known = mappings().find(identity);
  return known == mappings().end() ? nullptr : known->second.lock();
}

Mapping::Mapping(const Descriptor& file, FileIdentity identity, std::size_t bytes)
    : data_(static_cast<std::byte*>(map_aligned(file, bytes))), size_(bytes), identity_(identity) {
  if (data_ == MAP_FAILED) fail_system(fmt::format("map {} bytes of shared memory", bytes));
}

Mapping::~Mapping() { munmap(data_, size_); }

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
