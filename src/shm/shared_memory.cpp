#include "shm/shared_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>

#include "base/error.hpp"

namespace tutti::core {
namespace {

using Mappings = std::map<std::pair<std::uint64_t, std::uint64_t>, std::weak_ptr<Mapping>>;

// Guarded by process_mutex().
Mappings& mappings() { return immortal<Mappings>(); }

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
  const auto known = mappings().find({identity.device, identity.inode});
  return known == mappings().end() ? nullptr : known->second.lock();
}

Mapping::Mapping(const Descriptor& file, FileIdentity identity, std::size_t bytes)
    : data_(static_cast<std::byte*>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0))),
      size_(bytes),
      identity_(identity) {
  if (data_ == MAP_FAILED) fail_system(fmt::format("map {} bytes of shared memory", bytes));
}

Mapping::~Mapping() { munmap(data_, size_); }

PrivatePages::PrivatePages(std::size_t bytes)
    : data_(static_cast<std::byte*>(
          mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))),
      size_(bytes) {
  if (data_ == MAP_FAILED) fail_system(fmt::format("map {} bytes of memory", bytes));
}

PrivatePages::~PrivatePages() { munmap(data_, size_); }

}  // namespace tutti::core
