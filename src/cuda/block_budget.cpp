#include "cuda/block_budget.hpp"

#include <algorithm>

namespace tutti::core::cuda {

unsigned BlockBudget::offer(StreamHandle stream) {
  const std::lock_guard lock(mutex_);
  unsigned left = total_;
  for (const auto& [other, share] : shares_)
    if (other != stream) left -= std::min(left, share.most_blocks);
  return left / 2;
}

std::shared_ptr<const void> BlockBudget::take(StreamHandle stream, unsigned blocks) {
  std::unique_lock lock(mutex_);
  Share& share = shares_[stream];
  share = {share.launches + 1, std::max(share.most_blocks, blocks)};
  lock.unlock();
  return {this, [this, stream](const void*) {
            const std::lock_guard returning(mutex_);
            if (const auto entry = shares_.find(stream); --entry->second.launches == 0) shares_.erase(entry);
          }};
}

}  // namespace tutti::core::cuda
