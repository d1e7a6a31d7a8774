// Some calls need facts that only one rank has. Pairwise counts take a short all-reduce, and the scalars of a
// sum an all-gather. An all-to-all of all terms runs only to name a pair whose counts differ, or on one host
// to say where buffers lie. Two more follow if peers have to map a buffer first.
#pragma once

#include <vector>

#include "collective/arguments.hpp"
#include "collective/lent_memory.hpp"

namespace tutti::core {

class Negotiation {
 public:
  Negotiation(CallContext& context, Selector& selector, Executor& executor)
      : segment_(context.membership.segment()),
        rank_(context.rank),
        ranks_(context.topology.ranks()),
        is_on_one_host_(!context.topology.networked()),
        selector_(selector),
        executor_(executor),
        memory_(context) {}

  // For a call that needs the exchange only to find its buffers. While no rank has shareable memory, most
  // such calls do without. All ranks get the same answer.
  bool skips_looking_for_shareable_buffers();
  // Starts the executor on the first exchange.
  void open(const CheckedCall& call, Demand demand, std::uint64_t digest);
  // Once an exchange is done. It starts another and returns null, or else passes the terms to the executor
  // and returns the call's own plan.
  const Choice* advance(const CheckedCall& call, Demand demand, std::uint64_t digest);
  // When the call has ended.
  void close() { memory_.end_call(); }

 private:
  // From one rank to one other.
  struct Terms {
    std::uint64_t sends = 0;
    std::uint64_t expects = 0;
    std::uint64_t longest_block = 0;
    Scalar weight;
    SharedBuffers buffers;
    std::array<bool, 2> is_shareable{};
    bool in_place = false;
    bool has_shareable_memory = false;
    bool peers_are_far = false;
  };
  // Of all ranks, in pairs of a maximum and a sum.
  struct Summary {
    std::uint64_t longest_block = 0;
    // Hashes of all that is sent, less those of all that is expected.
    std::uint64_t imbalance = 0;
    std::uint64_t is_private = 0;
    std::uint64_t unused = 0;
  };
  // Both are by peer.
  template <class T>
  struct Exchange {
    std::vector<T> sent;
    std::vector<T> received;
  };
  enum class Stage : std::uint8_t { summary, weights, terms, offers, votes };

  template <class T>
  void start(Stage stage, Exchange<T>& exchange, std::uint64_t digest);
  template <class T>
  void tell_all(Stage stage, Exchange<T>& exchange, const T& value, std::uint64_t digest);
  std::pair<std::size_t, std::size_t> lengths_with(int peer, const CheckedCall& call) const;
  void start_summary(const CheckedCall& call, std::uint64_t digest);
  void start_weights(const CheckedCall& call, std::uint64_t digest);
  void start_terms(const CheckedCall& call, std::uint64_t digest);
  void weigh_terms(const CheckedCall& call, Demand demand);
  const Choice* lend();

  const Segment& segment_;
  const int rank_;
  const int ranks_;
  const bool is_on_one_host_;
  // After a rank has failed to map a buffer.
  int calls_without_lending_ = 0;
  int calls_to_skip_ = 0;
  Selector& selector_;
  Executor& executor_;
  LentMemory memory_;

  Stage stage_ = Stage::terms;
  Summary own_summary_;
  Summary summary_;
  Scalar weight_;
  Exchange<Terms> terms_;
  Exchange<LentMemory::Secrets> offers_;
  Exchange<std::uint8_t> votes_;
  Binding binding_;
  Choice staged_;
  // Without a plan if the call is staged.
  Choice mapped_;
};

}  // namespace tutti::core
