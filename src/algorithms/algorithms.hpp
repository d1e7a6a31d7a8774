// The catalogue of algorithms. Selection and `tutti check` both read it.
#pragma once

#include <span>
#include <string_view>

#include "plan/plan.hpp"
#include "plan/schedule.hpp"

namespace tutti::core {

struct Algorithm {
  std::string_view name;
  Collective collective;
  void (*emit)(Schedule&);
  // It overwrites no input that a peer may still be reading through a window.
  bool in_place_on_windows;

  bool works_in_place(Route route) const { return route != Route::window || in_place_on_windows; }

  Schedule schedule(int ranks, int root) const {
    Schedule result(collective, ranks, root);
    emit(result);
    return result;
  }
};

std::span<const Algorithm> algorithms();

void direct(Schedule& schedule);
void direct_barrier(Schedule& schedule);
void two_shot(Schedule& schedule);

}  // namespace tutti::core
