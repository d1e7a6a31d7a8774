#include "check/memory.hpp"

namespace tutti::core {
namespace {

constexpr std::array kSpaces{Space::in, Space::out, Space::cell, Space::spare};

}  // namespace

Memory::Memory(const RunContext& context, const Clocks& clocks)
    : context_(context),
      clocks_(clocks),
      outline_(context.outline()),
      meaning_(meaning_of(outline_.collective)) {
  std::size_t count = 0;
  for (int rank = 0; rank < outline_.ranks; ++rank) {
    for (const Space space : kSpaces) {
      starts_.push_back(count);
      const bool has_pieces = Place(space, rank, 0).is_buffer();
      count += space == Space::spare ? context.plans[rank].spares
                                     : blocks_in(outline_, space, rank) * (has_pieces ? outline_.pieces : 1);
    }
  }
  locations_.resize(count);
}

std::size_t Memory::index_of(Place place) const {
  if (context_.in_place && place.space == Space::in) {
    const Alias alias = meaning_.alias(place.rank);
    const int block = place.block - alias.in + alias.out;
    if (block >= 0 && block < blocks_in(outline_, Space::out, place.rank))
      place = output(place.rank, block, place.piece);
  }
  const std::size_t start = starts_[place.rank * kSpaces.size() + static_cast<std::size_t>(place.space)];
  return start + (place.is_buffer() ? place.block * outline_.pieces + place.piece : place.block);
}

void Memory::require_order(Access earlier, Access later, Place place) const {
  if (!clocks_.knows(later.rank, earlier))
    context_.refute(Property::race, fmt::format("two steps touch {} in no fixed order", describe(place)),
                    place, {earlier, later});
}

Contents Memory::read(Access access, Place place) {
  Location& source = location(place);
  if (source.receiving)
    context_.refute(Property::race,
                    fmt::format("a step reads {} while it is being received", describe(place)), place,
                    {source.write, access});
  if (source.write.rank >= 0) require_order(source.write, access, place);
  if (source.contents.form == Contents::Form::nothing)
    context_.refute(Property::race, access,
                    fmt::format("may read {} before anything is written there", describe(place)), place);
  // Only its owner can reach a spare, or a buffer without windows, and a rank's own steps are in order.
  if (place.space == Space::cell || outline_.route == Route::window) {
    reads_.push_back({access, source.latest_read});
    source.latest_read = static_cast<int>(reads_.size()) - 1;
  }
  return source.contents;
}

void Memory::write(Access access, Place place, Contents contents) {
  Location& destination = location(place);
  if (destination.receiving || destination.sends > 0)
    context_.refute(
        Property::race,
        fmt::format("a step writes {} while it is being {}", describe(place),
                    destination.receiving ? "received" : "sent"),
        place,
        {destination.receiving ? destination.write : Access{destination.sender, destination.latest_send},
         access});
  if (destination.write.rank >= 0) require_order(destination.write, access, place);
  for (int read = destination.latest_read; read >= 0; read = reads_[read].earlier)
    require_order(reads_[read].access, access, place);
  destination.contents = contents;
  destination.write = access;
  destination.latest_read = -1;
}

Contents Memory::begin_send(Access start, Place place) {
  ++location(place).sends;
  location(place).sender = static_cast<std::int16_t>(start.rank);
  location(place).latest_send = start.step;
  return read(start, place);
}

void Memory::end_send(Access await, Place place) {
  --location(place).sends;
  read(await, place);
}

void Memory::begin_receive(Access start, Place place) {
  write(start, place, {});
  location(place).receiving = true;
}

void Memory::end_receive(Access await, Place place, Contents contents) {
  location(place).receiving = false;
  write(await, place, contents);
}

}  // namespace tutti::core
