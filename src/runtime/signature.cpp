#include "runtime/signature.hpp"

#include <fmt/ranges.h>

#include <vector>

namespace tutti::core {

std::string Signature::describe() const {
  const RoutineInfo& info = info_of(routine());
  if (routine() == Routine::window_register) return fmt::format("{}({} bytes)", info.name, count_);
  if (routine() == Routine::window_deregister) return fmt::format("{}(window {})", info.name, count_);
  const Meaning& meaning = meaning_of(info.collective);
  if (meaning.in.shape == Shape::none || routine() == Routine::split || routine() == Routine::use_plan)
    return fmt::format("{}()", info.name);

  std::vector<std::string> parts;
  if (info.counts == Counts::even) parts.push_back(fmt::format("count {}", count_));
  if (info.counts == Counts::shared)
    parts.push_back(fmt::format("counts with total {} and checksum {:08x}", count_, checksum()));
  parts.emplace_back(kTypes[type()].name);
  if (meaning.reduces) parts.emplace_back(name_of(op()));
  if (meaning.rooted()) parts.push_back(fmt::format("root {}", root()));
  return fmt::format("{}({})", info.name, fmt::join(parts, ", "));
}

}  // namespace tutti::core
