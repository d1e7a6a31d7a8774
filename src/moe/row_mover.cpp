#include "moe/row_mover.hpp"

#include <sys/mman.h>

#include "shm/shared_memory.hpp"

namespace tutti::core::moe {

std::shared_ptr<std::byte> RowMover::allocate(std::size_t bytes, bool is_dense) {
  const auto pages = std::make_shared<PrivatePages>(bytes);
  if (is_dense && bytes >= 2 * kHugePage) madvise(pages->data(), bytes, MADV_HUGEPAGE);
  return {pages, pages->data()};
}

}  // namespace tutti::core::moe
