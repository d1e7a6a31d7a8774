#include "plan/plan.hpp"

#include <fmt/core.h>

namespace tutti::core {
namespace {

std::string describe_all(std::span<const Place> places) {
  constexpr std::size_t kShown = 4;
  if (places.empty()) return "nothing";
  std::string text;
  for (const Place place : places.first(std::min(kShown, places.size())))
    text += (text.empty() ? "" : ", ") + describe(place);
  return places.size() > kShown ? fmt::format("{} and {} more", text, places.size() - kShown) : text;
}

}  // namespace

bool is_whole_reduction(const Plan& plan, const Step& step) {
  const auto summands = plan.summands_of(step);
  for (std::size_t index = 0; index < summands.size(); ++index)
    if (summands[index] != index) return false;
  return !step.partial && step.sources == plan.outline.ranks;
}

std::string describe(Place place) {
  constexpr auto kSpaces = std::to_array<std::string_view>({"in", "out", "cell", "spare", "scratch"});
  return fmt::format("{}[{}]{} of rank {}", kSpaces[static_cast<std::size_t>(place.space)], place.block,
                     place.piece == 0 ? "" : fmt::format(" piece {}", place.piece), place.rank);
}

std::string describe(const Plan& plan, const Step& step, int lap) {
  switch (step.action) {
    case Action::acquire: return fmt::format("acquire the slot of {} rounds ago", step.number);
    case Action::post: return fmt::format("post stage {}", step.number);
    case Action::wait: return fmt::format("wait for stage {} of rank {}", step.number, step.peer);
    case Action::send:
      return fmt::format("send {} to rank {}", describe_all(plan.sources(step, lap)), step.peer);
    case Action::recv:
      return fmt::format("receive {} from rank {}", describe_all(plan.destinations(step, lap)), step.peer);
    case Action::await_send: return fmt::format("wait for message {} to rank {}", step.number, step.peer);
    case Action::await_recv: return fmt::format("wait for message {} from rank {}", step.number, step.peer);
    case Action::release: return "release";
    default:
      return fmt::format("{} {} into {}", step.action == Action::copy ? "copy" : "reduce",
                         describe_all(plan.sources(step, lap)), describe_all(plan.destinations(step, lap)));
  }
}

}  // namespace tutti::core
