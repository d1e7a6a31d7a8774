#include "moe/row_mover.hpp"

#include <sys/mman.h>

#include "moe/context.hpp"
#include "shm/shared_memory.hpp"

namespace tutti::core::moe {

std::byte* RowMover::rows_in(const Context& context, Area area, std::size_t /*bytes*/) {
  return context.start_of(area);
}

std::span<const std::byte> RowMover::room(const Context& context, int region) const {
  const Area area{Area::Kind::outputs, context.rank, region};
  return {context.start_of(area), context.map.capacity(area)};
}

std::shared_ptr<std::byte> RowMover::allocate(std::size_t bytes, bool is_dense) {
  const auto pages = std::make_shared<PrivatePages>(bytes);
  if (is_dense && bytes >= 2 * kHugePage) madvise(pages->data(), bytes, MADV_HUGEPAGE);
  return {pages, pages->data()};
}

}  // namespace tutti::core::moe
