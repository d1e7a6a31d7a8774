// What the steps of a symbolic run do to blocks, and whether the outputs end up right.
#pragma once

#include <vector>

#include "check/memory.hpp"

namespace tutti::core {

// By rank, all that it has received or read from memory that peers write, in order.
using Imports = std::vector<std::vector<Contents>>;

class Dataflow {
 public:
  // All must outlive this.
  Dataflow(const RunContext& context, const Clocks& clocks, Expressions& expressions);

  void copy(Access access);
  void reduce(Access access);

  // Each of these handles one block of a message.
  Contents begin_send(Access send);
  void end_send(Access send, Access await);
  void begin_receive(Access receive);
  void end_receive(Access receive, Access await, Contents contents);

  // Call it once every rank has finished.
  Imports check_results(const Cluster& cluster) &&;

 private:
  template <class Visit>
  void for_each_piece(Space space, Visit visit) const;

  // Pieces with equal numbers are equally long in every call.
  std::int64_t length_of(Place place) const;
  void require_length(Access access, Contents contents) const;
  void require_width(Access access, Contents contents) const;
  void require_room(Access access, Place destination) const;
  Contents read(Access access, Place place);
  void require_summand(Access access, Contents operand, int summand) const;
  Expression check_output(Place place);

  const RunContext& context_;
  const Clocks& clocks_;
  Expressions& expressions_;
  const Outline& outline_;
  const Meaning& meaning_;
  Memory memory_;
  Imports imports_;
  // Reads of a peer's own buffers, with that peer.
  std::vector<std::pair<int, Access>> peer_reads_;
  std::vector<Expression> operands_;
};

}  // namespace tutti::core
