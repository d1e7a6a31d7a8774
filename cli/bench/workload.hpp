// The data of a benchmark: inputs that change with every call, and the outputs that they must give.
#pragma once

#include <cstddef>
#include <vector>

#include "cli/common/task.hpp"

namespace tutti::cli {

// What a rank multiplies its input by in a pre-multiplied sum.
double weight_of(int rank);

class Workload {
 public:
  // Each buffer holds task.bytes(). With equal buffers the call is in place.
  Workload(const Task& task, int rank, std::byte* first, std::byte* second);

  std::byte* in() const { return in_; }
  std::byte* out() const { return out_; }

  void write_input();
  // Makes a call that writes nothing fail the verification. The input needs writing afterwards.
  void spoil_output();
  void read_output();
  // Elements that differ from the reference for the latest input.
  std::size_t count_wrong() const;

 private:
  using Tile = std::vector<std::byte>;

  template <class ElementAt>
  Tile make_tile(ElementAt element_at) const;
  template <class Visit>
  void for_each_run(std::byte* buffer, const std::vector<Tile>& tiles, Visit visit) const;

  Task task_;
  std::size_t element_;
  std::byte* in_;
  std::byte* out_;
  // One period of each block, twice over. Each call's input starts one element further in.
  std::vector<Tile> inputs_;
  std::vector<Tile> outputs_;
  std::size_t shift_ = 0;
  std::uint32_t checksum_ = 0;
};

}  // namespace tutti::cli
