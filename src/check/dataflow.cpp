#include "check/dataflow.hpp"

namespace tutti::core {

using Form = Contents::Form;

template <class Visit>
void Dataflow::for_each_piece(Space space, Visit visit) const {
  for (int rank = 0; rank < outline_.ranks; ++rank)
    for (int block = 0, blocks = blocks_in(outline_, space, rank); block < blocks; ++block)
      for (int piece = 0; piece < outline_.pieces; ++piece) visit(Place(space, rank, block, piece));
}

Dataflow::Dataflow(const RunContext& context, const Clocks& clocks, Expressions& expressions)
    : context_(context),
      clocks_(clocks),
      expressions_(expressions),
      outline_(context.outline()),
      meaning_(meaning_of(outline_.collective)),
      memory_(context, clocks),
      imports_(outline_.ranks) {
  for_each_piece(Space::in, [&](Place place) {
    memory_.contents(place) = {Form::input, place.piece, place.block, place.rank};
  });
}

std::int64_t Dataflow::length_of(Place place) const {
  // Even counts do not make slices even: the last ones are shorter.
  if (outline_.needs_even_counts && !meaning_.sliceable()) return place.piece;
  if (place.space == Space::out) {
    const Origin origin = meaning_.origin(place.rank, place.block, outline_.root);
    place = input(origin.rank, origin.block, place.piece);
  }
  const std::int64_t sender = meaning_.out.shape == Shape::per_rank ? place.rank : 0;
  return (sender * kMaxBlocks + place.block) * outline_.pieces + place.piece;
}

void Dataflow::require_length(Access access, Contents contents) const {
  const Place origin = input(meaning_.reduces ? 0 : contents.ranks, contents.block, contents.piece);
  if (length_of(origin) != length_of(context_.step(access).extent))
    context_.refute(Property::bounds, access,
                    fmt::format("moves {} with another block's length, that of {}", describe(origin),
                                describe(context_.step(access).extent)));
}

void Dataflow::require_width(Access access, Contents contents) const {
  if (context_.step(access).partial != (contents.form == Form::partial))
    context_.refute(Property::bounds, access,
                    contents.form == Form::partial ? "takes a partial sum for plain elements"
                                                   : "takes plain elements for a partial sum");
}

void Dataflow::require_room(Access access, Place destination) const {
  if (destination.is_buffer() && length_of(destination) != length_of(context_.step(access).extent))
    context_.refute(
        Property::bounds, access,
        fmt::format("writes {} with another block's length, so it puts a block where another belongs",
                    describe(destination)),
        destination);
}

Contents Dataflow::read(Access access, Place place) {
  const bool borrows = place.is_buffer() && place.rank != access.rank;
  if (borrows) {
    if (!clocks_.knows_entry(access.rank, place.rank))
      context_.refute(Property::contract, access,
                      fmt::format("may run before rank {} has entered the call", place.rank));
    peer_reads_.emplace_back(place.rank, access);
  }
  const bool sends = context_.step(access).action == Action::send;
  const Contents contents = sends ? memory_.begin_send(access, place) : memory_.read(access, place);
  require_length(access, contents);
  if (borrows || place.space == Space::cell) imports_[access.rank].push_back(contents);
  return contents;
}

void Dataflow::copy(Access access) {
  const Place source = context_.sources(access).front();
  const Contents contents = read(access, source);
  require_width(access, contents);
  for (const Place destination : context_.destinations(access)) {
    require_room(access, destination);
    // The executor skips a copy onto itself.
    if (!memory_.same(destination, source)) memory_.write(access, destination, contents);
  }
}

void Dataflow::require_summand(Access access, Contents operand, int summand) const {
  if (operand.form != Form::finished &&
      summand != (operand.form == Form::partial ? kPartialSum : operand.ranks))
    context_.refute(Property::result, access,
                    operand.form == Form::partial
                        ? "takes a partial sum for an input"
                        : fmt::format("takes the input of rank {} for something else", operand.ranks));
}

void Dataflow::reduce(Access access) {
  const Step& step = context_.step(access);
  const auto sources = context_.sources(access);
  const auto summands = context_.plans[access.rank].summands_of(step);
  Contents result;
  bool rounds_twice = false;
  operands_.clear();
  for (std::size_t index = 0; index < sources.size(); ++index) {
    const Contents operand = read(access, sources[index]);
    require_summand(access, operand, summands[index]);
    if (index > 0 && operand.block != result.block)
      context_.refute(Property::result, access, "mixes two blocks");
    // A kernel works in place only if it writes as many bytes as it has read.
    for (const Place destination : context_.destinations(access))
      if ((operand.form == Form::partial) != step.partial && memory_.same(destination, sources[index]))
        context_.refute(Property::race, access, "overwrites a source of another width");
    rounds_twice |= operand.form == Form::finished;
    operands_.push_back(operand.ranks);
    result = operand;
  }
  result.form = step.partial ? Form::partial : Form::finished;
  result.ranks = expressions_.sum(operands_);
  if (const auto miscount =
          step.partial ? std::nullopt : expressions_.find_miscount(result.ranks, result.block)) {
    const Place first = context_.destinations(access).front();
    context_.refute(Property::result, access, "finishes a sum that " + *miscount,
                    first.space == Space::out ? first
                    : meaning_.sliceable()
                        ? output(meaning_.rooted() ? outline_.root : access.rank, result.block, result.piece)
                        : output(result.block, 0, result.piece));
  }
  if (rounds_twice)
    context_.refute(Property::rounding, access,
                    "adds to a finished sum, which is then rounded more than once");
  for (const Place destination : context_.destinations(access)) {
    require_room(access, destination);
    memory_.write(access, destination, result);
  }
}

Contents Dataflow::begin_send(Access send) {
  const Contents contents = read(send, context_.sources(send).front());
  require_width(send, contents);
  return contents;
}

void Dataflow::end_send(Access send, Access await) {
  memory_.end_send(await, context_.sources(send).front());
}

void Dataflow::begin_receive(Access receive) {
  require_room(receive, context_.destinations(receive).front());
  memory_.begin_receive(receive, context_.destinations(receive).front());
}

void Dataflow::end_receive(Access receive, Access await, Contents contents) {
  require_length(receive, contents);
  require_width(receive, contents);
  memory_.end_receive(await, context_.destinations(receive).front(), contents);
  imports_[receive.rank].push_back(contents);
}

Expression Dataflow::check_output(Place place) {
  const Origin origin = meaning_.origin(place.rank, place.block, outline_.root);
  const Contents found = memory_.contents(place);
  const auto refute = [&](std::string_view fault) {
    context_.refute(Property::result, fmt::format("{} {}", describe(place), fault), place);
  };
  if (found.form == Form::nothing) refute("is never written");
  if (meaning_.reduces && found.form != Form::finished) refute("is copied, so the operator never applies");
  const Place source = input(meaning_.reduces ? 0 : found.ranks, found.block, found.piece);
  if (source != input(origin.rank, origin.block, place.piece)) refute("comes from " + describe(source));
  return found.ranks;
}

Imports Dataflow::check_results(const Cluster& cluster) && {
  for (const auto& [owner, access] : peer_reads_)
    if (!clocks_.knows(owner, access))
      context_.refute(Property::contract, access,
                      fmt::format("may run after rank {} has left the call", owner));

  const Expression fixed = meaning_.reduces ? expressions_.in_fixed_order(cluster) : 0;
  for_each_piece(Space::out, [&](Place place) {
    const Expression sum = check_output(place);
    if (!meaning_.reduces) return;
    if (outline_.keeps_order && sum != fixed)
      context_.refute(Property::order, describe(place) + " is not summed in the fixed order", place);
    if (outline_.collective == Collective::all_reduce && context_.exactness == Exactness::rounded &&
        sum != memory_.contents(output(0, place.block, place.piece)).ranks)
      context_.refute(Property::order, describe(place) + " is summed in another order than on rank 0", place);
  });
  return std::move(imports_);
}

}  // namespace tutti::core
