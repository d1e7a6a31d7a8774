#include "plan/signature.hpp"

#include <fmt/ranges.h>

#include <bit>
#include <vector>

namespace tutti::core {

std::string PeerCall::describe(const Vocabulary& words) const {
  const std::string other = peer == TUTTI_ANY_SOURCE ? std::string(words.any_source) : std::to_string(peer);
  const auto moving = [&](const char* name, std::string_view direction, bool has_tag = false) {
    const auto element = static_cast<tutti_type>(type);
    return fmt::format("{}({}{}, {}, {}{}{})", name, words.count, count / words.lanes(element),
                       words.type(element), direction, other,
                       has_tag ? fmt::format(", {}{}", words.tag, tag) : "");
  };
  switch (kind) {
    case Kind::send: return moving("send", words.to, true);
    case Kind::recv: return moving("recv", words.from, true);
    case Kind::put: return moving("put", words.to);
    case Kind::get: return moving("get", words.from);
    case Kind::put_signal: return moving("put_signal", words.to);
    case Kind::signal: return fmt::format("signal(signal {}, to {})", tag, other);
    default: return fmt::format("wait_signal(signal {}, from {})", tag, other);
  }
}

std::string Signature::describe(const Vocabulary& words) const {
  if (!is_valid()) return "an unknown call";
  const RoutineInfo& info = info_of(routine());
  if (routine() == Routine::window_register) return fmt::format("{}({} bytes)", info.name, count_);
  if (routine() == Routine::grow) return fmt::format("{}(size {})", info.name, count_);
  if (routine() == Routine::window_deregister) return fmt::format("{}(window {})", info.name, count_);
  if (const auto sizes = std::bit_cast<ExchangeSizes>(count_); routine() == Routine::moe_create)
    return fmt::format(
        "{}({} experts, top_k {}, hidden {}, max_tokens {}, {}, other fields with checksum {:06x})",
        info.name, +sizes.experts, checksum() >> 24, +sizes.hidden, +sizes.max_tokens, words.type(type()),
        checksum() & 0xffffff);
  if (routine() == Routine::moe_dispatch)
    return fmt::format("{}(exchange {}, {}{})", info.name, checksum(), words.type(type()),
                       count_ != 0 ? fmt::format(", max_tokens {}", count_) : "");
  if (routine() == Routine::moe_combine)
    return fmt::format("{}(exchange {}, batch {}{})", info.name, checksum(), count_,
                       root() != 0 ? ", pre-summed" : "");
  const Meaning& meaning = meaning_of(info.collective);
  if (meaning.in.shape == Shape::none || routine() == Routine::split || routine() == Routine::use_plan)
    return fmt::format("{}()", info.name);

  const std::uint64_t count = elements() / words.lanes(named_type());
  std::vector<std::string> parts;
  if (info.counts == Counts::even)
    parts.push_back(fmt::format("{}{}{}", words.count, count, meaning.sliceable() ? "" : words.per_rank));
  if (info.counts == Counts::shared)
    parts.push_back(fmt::format("{}{} and checksum {:08x}", words.total, count, checksum()));
  parts.push_back(words.type(named_type()));
  if (meaning.reduces) parts.push_back(words.op(op(), named_type()));
  if (meaning.rooted())
    parts.push_back(
        fmt::format("{}{}", meaning.in.root_only ? words.sending_root : words.receiving_root, root()));
  return fmt::format("{}({})", words.routine(routine()), fmt::join(parts, ", "));
}

}  // namespace tutti::core
