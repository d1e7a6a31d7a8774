// What all steps of an exchange need: its shape, and this rank's view of its windows.
#pragma once

#include "moe/row_mover.hpp"
#include "moe/window_map.hpp"
#include "rma/window_table.hpp"

namespace tutti::core::moe {

struct Context {
  bool is_near(int peer) const { return window->views[peer].base != nullptr; }
  // A near rank's window, or else this rank's, which holds the mirror.
  std::byte* window_of(int owner) const { return window->views[is_near(owner) ? owner : rank].base; }
  std::byte* start_of(Area area) const { return window_of(area.owner) + map.offset(area); }
  // As the row mover sees it.
  std::byte* rows_in(Area area, std::size_t bytes) const { return row_mover->rows_in(*this, area, bytes); }
  bool is_room(const void* rows, int region) const {
    return rows != nullptr && rows == row_mover->room(*this, region).data();
  }
  RoundHeader& round_header(int owner, Direction direction) const {
    return *reinterpret_cast<RoundHeader*>(window_of(owner) + map.round_header(owner, direction));
  }
  WindowAddress address(std::size_t offset) const { return {window->id, offset}; }

  // What is written past the cache is not fetched first. Rows share the cache with their experts' outputs.
  bool is_past_cache(std::size_t bytes) const { return bytes > cache_share / 2; }

  Shape shape;
  WindowMap map;
  std::shared_ptr<const Window> window;
  int rank;
  // This rank's part of the shared cache.
  std::size_t cache_share;
  std::shared_ptr<RowMover> row_mover;
};

}  // namespace tutti::core::moe
