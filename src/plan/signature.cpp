#include "plan/signature.hpp"

#include <fmt/ranges.h>

#include <bit>
#include <vector>

namespace tutti::core {

std::string PeerCall::describe() const {
  const std::string other = peer == TUTTI_ANY_SOURCE ? "any" : std::to_string(peer);
  const auto moving = [&](const char* name, const char* direction, bool has_tag = false) {
    return fmt::format("{}(count {}, {}, {} {}{})", name, +count, type_name(static_cast<tutti_type>(type)),
                       direction, other, has_tag ? fmt::format(", tag {}", tag) : "");
  };
  switch (kind) {
    case Kind::send: return moving("send", "to", true);
    case Kind::recv: return moving("recv", "from", true);
    case Kind::put: return moving("put", "to");
    case Kind::get: return moving("get", "from");
    case Kind::put_signal: return moving("put_signal", "to");
    case Kind::signal: return fmt::format("signal(signal {}, to {})", tag, other);
    default: return fmt::format("wait_signal(signal {}, from {})", tag, other);
  }
}

std::string Signature::describe() const {
  if (!is_valid()) return "an unknown call";
  const RoutineInfo& info = info_of(routine());
  if (routine() == Routine::window_register) return fmt::format("{}({} bytes)", info.name, count_);
  if (routine() == Routine::grow) return fmt::format("{}(size {})", info.name, count_);
  if (routine() == Routine::window_deregister) return fmt::format("{}(window {})", info.name, count_);
  if (const auto sizes = std::bit_cast<ExchangeSizes>(count_); routine() == Routine::moe_create)
    return fmt::format(
        "{}({} experts, top_k {}, hidden {}, max_tokens {}, {}, other fields with checksum {:06x})",
        info.name, +sizes.experts, checksum() >> 24, +sizes.hidden, +sizes.max_tokens, kTypes[type()].name,
        checksum() & 0xffffff);
  if (routine() == Routine::moe_dispatch)
    return fmt::format("{}(exchange {}, {}{})", info.name, checksum(), kTypes[type()].name,
                       count_ != 0 ? fmt::format(", max_tokens {}", count_) : "");
  if (routine() == Routine::moe_combine)
    return fmt::format("{}(exchange {}, batch {}{})", info.name, checksum(), count_,
                       root() != 0 ? ", pre-summed" : "");
  const Meaning& meaning = meaning_of(info.collective);
  if (meaning.in.shape == Shape::none || routine() == Routine::split || routine() == Routine::use_plan)
    return fmt::format("{}()", info.name);

  const std::uint64_t count = count_ % (std::uint64_t{1} << kTypeNameShift);
  std::vector<std::string> parts;
  if (info.counts == Counts::even) parts.push_back(fmt::format("count {}", count));
  if (info.counts == Counts::shared)
    parts.push_back(fmt::format("counts with total {} and checksum {:08x}", count, checksum()));
  parts.push_back(type_name(static_cast<tutti_type>(count_ >> kTypeNameShift << kBaseTypeBits | type())));
  if (meaning.reduces) parts.emplace_back(name_of(op()));
  if (meaning.rooted()) parts.push_back(fmt::format("root {}", root()));
  return fmt::format("{}({})", info.name, fmt::join(parts, ", "));
}

}  // namespace tutti::core
