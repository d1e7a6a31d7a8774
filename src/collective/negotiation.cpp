#include "collective/negotiation.hpp"
#include <cstring>

namespace tutti::core {
namespace {

// After a call that finds no shareable memory on any rank.
constexpr int kSkippedCalls = 15;
// A try that fails may have taken seconds.
constexpr int kCallsWithoutLending = 100;

void require_equal_lengths(const Vocabulary& words, Signature call, int sender, std::size_t sent,
                           int receiver, std::size_t expected) {
  if (sent == expected) return;
  const std::size_t element = element_size(call.type()) * words.lanes(call.named_type());
  fail(TUTTI_MISMATCH,
       "the counts of {} disagree: rank {} sends {} elements to rank {}, but rank {} expects {}",
       call.describe(words), sender, sent / element, receiver, receiver, expected / element);
}

void reduce_summaries(const Reduction& job) {
  using Pair = std::array<std::uint64_t, 2>;
  for (std::size_t at = 0; at < job.bytes; at += sizeof(Pair)) {
    Pair total{};
    for (const std::byte* const source : job.sources) {
      Pair pair;
      std::memcpy(&pair, source + at, sizeof pair);
      total = {std::max(total[0], pair[0]), total[1] + pair[1]};
    }
    for (std::byte* const out : {job.out, job.second_out})
      if (out != nullptr) std::memcpy(out + at, &total, sizeof total);
  }
}

std::uint64_t hash_of_block(int sender, int receiver, std::size_t bytes) {
  return mix(mix(mix(mix(1, sender), receiver), bytes), 1);
}

template <class T>
Layout layout_of(std::span<T> entries) {
  return {reinterpret_cast<std::byte*>(entries.data()), sizeof(T), entries.size_bytes()};
}

}  // namespace

bool Negotiation::skips_looking_for_shareable_buffers() {
  if (calls_to_skip_ == 0) return false;
  --calls_to_skip_;
  return true;
}

template <class T>
void Negotiation::start(Stage stage, Exchange<T>& exchange, std::uint64_t digest) {
  stage_ = stage;
  exchange.received.resize(ranks_);
  binding_ = {layout_of(std::span(exchange.sent)), layout_of(std::span(exchange.received))};
  executor_.start(selector_.select({Collective::all_to_all}, sizeof(T)).staged, binding_, digest);
}

template <class T>
void Negotiation::tell_all(Stage stage, Exchange<T>& exchange, const T& value, std::uint64_t digest) {
  exchange.sent.assign(ranks_, value);
  start(stage, exchange, digest);
}

void Negotiation::open(const CheckedCall& call, Demand demand, std::uint64_t digest) {
  if (info_of(call.signature.routine()).counts == Counts::pairwise) return start_summary(call, digest);
  const Selection& selection = selector_.select(demand, call.longest_block);
  staged_ = selection.staged;
  selection.mapped.plan != nullptr ? start_terms(call, digest) : start_weights(call, digest);
}

// What this rank sends to the peer, and what it expects from there.
std::pair<std::size_t, std::size_t> Negotiation::lengths_with(int peer, const CheckedCall& call) const {
  const Meaning& meaning = meaning_of(info_of(call.signature.routine()).collective);
  const int root = call.signature.root();
  return {meaning.out.exists_on(peer, root)
              ? call.binding.in.bytes(meaning.in.shape == Shape::per_rank ? peer : 0)
              : 0,
          meaning.in.exists_on(peer, root)
              ? call.binding.out.bytes(meaning.out.shape == Shape::per_rank ? peer : 0)
              : 0};
}

void Negotiation::start_summary(const CheckedCall& call, std::uint64_t digest) {
  own_summary_ = {.longest_block = call.longest_block,
                  .is_private = is_on_one_host_ && LentMemory::locate(call.binding.in) ? 0U : 1U};
  for (int peer = 0; peer < ranks_; ++peer) {
    const auto [sends, expects] = lengths_with(peer, call);
    own_summary_.imbalance += hash_of_block(rank_, peer, sends) - hash_of_block(peer, rank_, expects);
  }
  stage_ = Stage::summary;
  binding_ = {layout_of(std::span(&own_summary_, 1)),
              layout_of(std::span(&summary_, 1)),
              {TUTTI_U64, Operator::max, reduce_summaries}};
  executor_.start(
      selector_.select({Collective::all_reduce, TUTTI_U64, Operator::max}, sizeof(Summary)).staged, binding_,
      digest);
}

void Negotiation::start_weights(const CheckedCall& call, std::uint64_t digest) {
  stage_ = Stage::weights;
  weight_ = call.weight.read();
  binding_ = {layout_of(std::span(&weight_, 1)), layout_of(executor_.weights())};
  executor_.start(selector_.select({Collective::all_gather}, sizeof weight_).staged, binding_, digest);
}

void Negotiation::start_terms(const CheckedCall& call, std::uint64_t digest) {
  const Meaning& meaning = meaning_of(info_of(call.signature.routine()).collective);
  memory_.begin_call();
  const bool lends = is_on_one_host_ && calls_without_lending_ == 0;
  calls_without_lending_ = std::max(calls_without_lending_ - 1, 0);
  Terms own{.longest_block = call.longest_block,
            .weight = call.weight.read(),
            .buffers = {},
            .in_place = call.in_place,
            .has_shareable_memory = has_shareable_memory()};
  for (std::size_t side = 0; lends && side < own.buffers.size(); ++side) {
    const auto address = LentMemory::locate(side == 0 ? call.binding.in : call.binding.out);
    own.buffers[side] = address.value_or(SharedAddress{});
    own.is_shareable[side] = address.has_value();
  }
  own.peers_are_far = own.is_shareable.front() && executor_.peers_are_far();
  terms_.sent.assign(ranks_, own);
  for (int peer = 0; peer < ranks_; ++peer) {
    Terms& terms = terms_.sent[peer];
    std::tie(terms.sends, terms.expects) = lengths_with(peer, call);
    terms.buffers.front().offset += call.binding.in.offset(meaning.in.shape == Shape::per_rank ? peer : 0);
  }
  start(Stage::terms, terms_, digest);
}

void Negotiation::weigh_terms(const CheckedCall& call, Demand demand) {
  Terms all{.weight = {}, .buffers = {}, .is_shareable = {true, true}};
  for (int peer = 0; peer < std::ssize(terms_.received); ++peer) {
    const Terms& terms = terms_.received[peer];
    require_equal_lengths(segment_.words(), call.signature, peer, terms.sends, rank_,
                          terms_.sent[peer].expects);
    require_equal_lengths(segment_.words(), call.signature, rank_, terms_.sent[peer].sends, peer,
                          terms.expects);
    executor_.weights()[peer] = terms.weight;
    all.longest_block = std::max(all.longest_block, terms.longest_block);
    for (const int side : {0, 1}) all.is_shareable[side] &= terms.is_shareable[side];
    all.in_place |= terms.in_place;
    all.has_shareable_memory |= terms.has_shareable_memory;
    all.peers_are_far |= terms.peers_are_far;
  }
  calls_to_skip_ = all.has_shareable_memory ? 0 : kSkippedCalls;

  const Selection& selection = selector_.select(demand, all.longest_block);
  staged_ = selection.staged;
  mapped_ = all.in_place ? selection.mapped_in_place : selection.mapped;
  if (mapped_.plan == nullptr) return;
  const bool exposes_outputs = mapped_.plan->outline.exposes_outputs;
  if (!all.is_shareable.front() || (exposes_outputs && !all.is_shareable.back()) ||
      (mapped_.needs_near_peers && all.peers_are_far))
    mapped_ = {};
  if (!exposes_outputs)
    for (Terms& terms : terms_.received) terms.buffers.back() = {};
}

const Choice* Negotiation::lend() {
  for (int peer = 0; const Terms& terms : terms_.received)
    executor_.set_peer_buffers(peer++, memory_.resolve(terms.buffers.front()),
                               memory_.resolve(terms.buffers.back()));
  return &mapped_;
}

const Choice* Negotiation::advance(const CheckedCall& call, Demand demand, std::uint64_t digest) {
  if (stage_ == Stage::weights) return &staged_;
  if (stage_ == Stage::summary) {
    const Selection& selection = selector_.select(demand, summary_.longest_block);
    staged_ = selection.staged;
    if (summary_.imbalance == 0 && (selection.mapped.plan == nullptr || summary_.is_private != 0))
      return &staged_;
    start_terms(call, digest);
    return nullptr;
  }
  if (stage_ == Stage::terms) {
    weigh_terms(call, demand);
    if (mapped_.plan == nullptr) return &staged_;
    const auto is_known = [&](const Terms& terms) {
      return memory_.is_known(terms.buffers.front()) && memory_.is_known(terms.buffers.back());
    };
    if (std::ranges::all_of(terms_.received, is_known)) return lend();
    const Layout out = mapped_.plan->outline.exposes_outputs ? call.binding.out : Layout();
    tell_all(Stage::offers, offers_, memory_.offer({call.binding.in, out}), digest);
    return nullptr;
  }
  if (stage_ == Stage::offers) {
    bool has_fetched = true;
    for (std::size_t peer = 0; has_fetched && peer < offers_.received.size(); ++peer)
      has_fetched = memory_.fetch(terms_.received[peer].buffers, offers_.received[peer]);
    tell_all<std::uint8_t>(Stage::votes, votes_, has_fetched ? 1 : 0, digest);
    return nullptr;
  }
  const bool have_all_fetched = std::ranges::count(votes_.received, 0) == 0;
  memory_.conclude(have_all_fetched);
  if (have_all_fetched) return lend();
  calls_without_lending_ = kCallsWithoutLending;
  return &staged_;
}

}  // namespace tutti::core
