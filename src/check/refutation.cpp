#include "check/refutation.hpp"

namespace tutti::core {

std::string_view name_of(Property property) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"bounds", "deadlock", "race", "result", "order", "rounding", "contract", "signals", "unsuited"});
  return kNames[static_cast<std::size_t>(property)];
}

std::optional<ByteRange> Refutation::locate(const CallSizes& sizes, const Topology& topology) const {
  const auto geometry = place ? fit(outline, sizes.longest(), sizes.widening, topology) : std::nullopt;
  if (!place || !geometry) return std::nullopt;
  constexpr std::array kMemories{"input", "output", "staging slot", "private scratch", "scratch"};
  const std::string memory =
      fmt::format("rank {}'s {}", place->rank, kMemories[static_cast<std::size_t>(place->space)]);
  if (!place->is_buffer())
    return ByteRange{memory, place->block * geometry->cell_bytes, (place->block + 1U) * geometry->cell_bytes};

  std::size_t start = 0;
  for (int block = 0; block < place->block; ++block)
    start += sizes.length({place->space, place->rank, block}, outline, *geometry);
  const std::size_t length = sizes.length(*place, outline, *geometry);
  if (outline.pieces == 1) return ByteRange{memory, start, start + length};
  const auto start_of_piece = [&](std::size_t piece) {
    return start + std::min(length, piece * geometry->piece_bytes);
  };
  return ByteRange{memory, start_of_piece(place->piece), start_of_piece(place->piece + 1U)};
}

std::string Refutation::text() const {
  std::string lines = explanation;
  for (const std::string& step : steps) lines += "\n   | " + step;
  return lines;
}

}  // namespace tutti::core
