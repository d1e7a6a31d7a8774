#include <sys/mman.h>

#include "cuda/row_memory.hpp"

namespace tutti::core::cuda {
namespace {

// CUDA pins an address only once, and unpinning waits for all streams. So each growth pins the same pages
// through a mapping of its own.
std::shared_ptr<std::byte> map_again(std::byte* shared_pages, std::size_t bytes) {
  void* const alias = mremap(shared_pages, 0, bytes, MREMAP_MAYMOVE);
  if (alias == MAP_FAILED) fail_system("map the rows of an exchange");
  return {static_cast<std::byte*>(alias), [bytes](std::byte* mapped) { munmap(mapped, bytes); }};
}

class PinnedRows final : public RowMemory {
 public:
  explicit PinnedRows(Gpu& gpu) : gpu_(gpu) {}

  std::byte* rows_in(Communicator& /*comm*/, const moe::Context& context, moe::Area area,
                     std::size_t bytes) override {
    std::byte* const start = context.start_of(area);
    Extent& extent = areas_[start];
    if (extent.holds(bytes) || context.map.capacity(area) == 0) return extent.memory.get();
    const std::size_t size = round_up(extent.grown(bytes, context.map.capacity(area)), kPage);
    const auto alias = map_again(start, size);
    extent = {pin(gpu_, {alias.get(), size}, alias), size};
    return extent.memory.get();
  }

  std::span<const std::byte> room(const moe::Context& context, int region) const override {
    const auto found = areas_.find(context.start_of({moe::Area::Kind::outputs, context.rank, region}));
    return found != areas_.end() ? found->second.span() : std::span<const std::byte>();
  }

 private:
  Gpu& gpu_;
  // By their start in a window.
  std::map<const std::byte*, Extent> areas_;
};

}  // namespace

std::shared_ptr<RowMemory> pinned_rows(Gpu& gpu) { return std::make_shared<PinnedRows>(gpu); }

}  // namespace tutti::core::cuda
