#include "collective/negotiation.hpp"

namespace tutti::core {
namespace {

void require_equal_lengths(Signature call, int sender, std::size_t sent, int receiver, std::size_t expected) {
  if (sent == expected) return;
  const std::size_t element = element_size(call.type());
  fail(TUTTI_MISMATCH,
       "the counts of {} disagree: rank {} sends {} elements to rank {}, but rank {} expects {}",
       call.describe(), sender, sent / element, receiver, receiver, expected / element);
}

}  // namespace

void Negotiation::open(const CheckedCall& call, std::uint64_t digest) {
  const Meaning& meaning = meaning_of(info_of(call.signature.routine()).collective);
  const int root = call.signature.root();
  const Scalar weight = call.weight.read();
  const auto in = windows_.locate(rank_, call.binding.in);
  const auto out = windows_.locate(rank_, call.binding.out);
  for (int peer = 0; peer < std::ssize(offered_); ++peer) {
    const int in_block = meaning.in.shape == Shape::per_rank ? peer : 0;
    const int out_block = meaning.out.shape == Shape::per_rank ? peer : 0;
    Terms& terms = offered_[peer];
    terms = {.sends = meaning.out.exists_on(peer, root) ? call.binding.in.bytes(in_block) : 0,
             .expects = meaning.in.exists_on(peer, root) ? call.binding.out.bytes(out_block) : 0,
             .longest_block = call.longest_block,
             .weight = weight,
             .in = in.value_or(WindowAddress{}),
             .out = out.value_or(WindowAddress{}),
             .mapped = in && out,
             .in_place = call.in_place};
    terms.in.offset += call.binding.in.offset(in_block);
  }

  const auto layout_of = [](std::vector<Terms>& terms) {
    return Layout{reinterpret_cast<std::byte*>(terms.data()), sizeof(Terms), terms.size() * sizeof(Terms)};
  };
  exchange_ = {layout_of(offered_), layout_of(received_)};
  executor_.start(selector_.select({Collective::all_to_all}, sizeof(Terms)).staged, exchange_, digest);
}

const Choice& Negotiation::close(const CheckedCall& call, Demand demand) {
  std::size_t longest_block = 0;
  bool mapped = true;
  bool in_place = false;
  for (int peer = 0; peer < std::ssize(received_); ++peer) {
    const Terms& terms = received_[peer];
    require_equal_lengths(call.signature, peer, terms.sends, rank_, offered_[peer].expects);
    require_equal_lengths(call.signature, rank_, offered_[peer].sends, peer, terms.expects);
    longest_block = std::max(longest_block, terms.longest_block);
    mapped &= terms.mapped;
    in_place |= terms.in_place;
    executor_.weights()[peer] = terms.weight;
    executor_.peers()[peer] = {windows_.resolve(peer, terms.in), windows_.resolve(peer, terms.out)};
  }

  const Selection& selection = selector_.select(demand, longest_block);
  const Choice& unstaged = in_place ? selection.mapped_in_place : selection.mapped;
  return mapped && unstaged.plan != nullptr ? unstaged : selection.staged;
}

}  // namespace tutti::core
