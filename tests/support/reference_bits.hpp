// The bits of a sum, against a reference that knows only the hosts.
#pragma once

#include "support/elements.hpp"
#include "support/job.hpp"

namespace tutti::test {

// The reference sums within each host and then over the hosts, one element at a time.
inline void expect_reference_bits(const Comm& comm, tutti_type type, tutti_op op, std::size_t count) {
  const std::size_t all = count * comm.size();
  std::vector<Bytes> inputs(comm.size());
  for (int rank = 0; rank < comm.size(); ++rank) inputs[rank] = random_elements(type, all, rank);
  const Bytes wanted = reduce_by_reference(type, static_cast<core::Operator>(op), inputs, {},
                                           cluster_for(comm.size()).hosts());
  const Input in(inputs[comm.rank()].data(), all, type);
  Bytes whole(wanted.size());
  Bytes at_root = comm.rank() == 1 ? whole : wanted;
  Bytes block(wanted.size() / comm.size());
  comm.all_reduce(in, {whole.data(), all, type}, op);
  comm.reduce(in, {at_root.data(), all, type}, op, 1);
  comm.reduce_scatter(in, {block.data(), count, type}, op);
  EXPECT_TRUE(whole == wanted && at_root == wanted &&
              std::equal(block.begin(), block.end(), &wanted[comm.rank() * block.size()]))
      << core::kTypes[type].name << " of " << count;
}

}  // namespace tutti::test
