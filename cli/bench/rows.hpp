#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <new>

namespace tutti::cli {

// Room for the worst case, of which only what is used costs memory. It is on huge pages, like the rows of a
// batch.
class Rows {
 public:
  Rows(std::size_t most, std::size_t row_bytes)
      : bytes_(most * row_bytes),
        row_bytes_(row_bytes),
        data_(static_cast<std::byte*>(mmap(nullptr, bytes_, PROT_READ | PROT_WRITE,
                                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
    if (data_ == MAP_FAILED) throw std::bad_alloc();
    madvise(data_, bytes_, MADV_HUGEPAGE);
  }
  Rows(const Rows&) = delete;
  Rows& operator=(const Rows&) = delete;
  ~Rows() { munmap(data_, bytes_); }

  std::byte* operator[](std::size_t row) const { return data_ + row * row_bytes_; }

 private:
  std::size_t bytes_;
  std::size_t row_bytes_;
  std::byte* data_;
};

}  // namespace tutti::cli
