// All that one dispatch leaves on a rank. An exchange uses its batches again, and so keeps their pages.
#pragma once

#include <atomic>

#include "moe/routing.hpp"

namespace tutti::core::moe {

class Exchange;

// Memory from the porter, which only grows.
struct Room {
  void fit(std::size_t wanted, const Site& site);

  std::shared_ptr<std::byte> memory;
  std::size_t bytes = 0;
};

struct Batch {
  // Makes room for the routing's rows, and describes them.
  void furnish(const Site& site);
  tutti_moe_view view(const Shape& shape) const;

  // Null while no caller holds the batch.
  std::shared_ptr<Exchange> exchange;
  std::atomic<bool> is_held{false};
  // The round of its dispatch, which is equal on all ranks.
  std::uint64_t number = 0;
  bool has_arrived = false;
  // It repeats the routes of another.
  bool is_replay = false;

  Encoding encoding{};
  Choices choices;
  Routing routing;

  Room rows;
  Room scales;
  std::vector<tutti_moe_origin> origins;
  std::vector<std::int32_t> local_ids;
  std::vector<float> weights;
};

}  // namespace tutti::core::moe
