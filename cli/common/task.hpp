// One call, and the names that the flags give its operation, type and operator.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/types.hpp"
#include "plan/meaning.hpp"

namespace tutti::cli {

struct Task {
  core::Collective collective = core::Collective::all_reduce;
  // Instead of a collective, each rank sends its input to the next.
  bool ring = false;
  tutti_type type = TUTTI_F32;
  core::Operator op = core::Operator::sum;
  int root = 0;
  int ranks = 1;
  // Elements in one block.
  std::size_t count = 0;

  bool reduces() const { return !ring && core::meaning_of(collective).reduces; }
  // Blocks in the larger of a rank's two buffers.
  int blocks() const;
  std::size_t block_bytes() const { return count * core::element_size(type); }
  std::size_t bytes() const { return block_bytes() * blocks(); }
};

bool names_operation(std::string_view word);
// These refuse unknown names. `other_words` are what else the user may have meant in that place.
Task pick_operation(std::string_view wanted, std::vector<std::string_view> other_words = {});
tutti_type pick_type(std::string_view wanted);
core::Operator pick_operator(std::string_view wanted);
// These two also accept "all".
std::vector<tutti_type> pick_types(std::string_view wanted);
std::vector<core::Operator> pick_operators(std::string_view wanted);

// The names that these take, with commas between them.
std::string operation_choices();
std::string type_choices();
std::string operator_choices();

// As nccl-tests spells them.
std::string_view type_label(const Task& task);
std::string_view op_label(const Task& task);

}  // namespace tutti::cli
