// What all ranks of an exchange agree on: its sizes, and where the experts live.
#pragma once

#include <tutti/moe.h>

#include <bit>
#include <span>
#include <vector>

#include "plan/signature.hpp"

namespace tutti::core::moe {

// The copies of experts are numbered rank by rank.
class Placement {
 public:
  Placement(const tutti_moe_config& config, int ranks);

  int copies() const { return static_cast<int>(experts_.size()); }
  int first_copy_on(int rank) const { return first_on_rank_[rank]; }
  int rank_of(int copy) const { return ranks_[copy]; }
  int expert_of(int copy) const { return experts_[copy]; }
  std::span<const int> experts_on(int rank) const {
    return std::span(experts_).subspan(first_on_rank_[rank], first_on_rank_[rank + 1] - first_on_rank_[rank]);
  }
  // Consecutive turns go to consecutive copies.
  int copy_of(int expert, std::size_t turn) const {
    const int count = first_of_expert_[expert + 1] - first_of_expert_[expert];
    return by_expert_[first_of_expert_[expert] + (count == 1 ? 0 : turn % count)];
  }
  int most_on_a_rank() const { return most_on_a_rank_; }

 private:
  std::vector<int> experts_;
  std::vector<int> ranks_;
  std::vector<int> first_on_rank_;
  std::vector<int> by_expert_;
  std::vector<int> first_of_expert_;
  int most_on_a_rank_ = 0;
};

// How a token's row travels.
struct Encoding {
  tutti_type type;
  // Columns that share a scale.
  std::size_t group;
  std::size_t scales;
  std::size_t data_bytes;
  // The scales follow the data.
  std::size_t scales_offset() const { return round_up(data_bytes, sizeof(float)); }
  std::size_t scales_bytes() const { return scales * sizeof(float); }
  std::size_t stride() const { return round_up(scales_offset() + scales_bytes(), kCacheLine); }
};

struct Shape {
  Shape(const tutti_moe_config& config, int rank_count);

  Encoding encoding(tutti_moe_quantization quantization) const;
  // With the gap that follows them.
  std::size_t aligned(std::size_t rows) const {
    // A division would take most of the time for a single token.
    return std::has_single_bit(alignment) ? (rows + alignment - 1) & ~(alignment - 1)
                                          : round_up(rows, alignment);
  }
  Signature signature(bool on_host) const;

  int ranks;
  int experts;
  int top_k;
  // With the shared experts.
  std::size_t choices;
  std::size_t hidden;
  std::size_t max_tokens;
  tutti_type type;
  std::size_t row_bytes;
  tutti_moe_layout layout;
  std::size_t alignment;
  Placement placement;
  // Of a rank, or in the batched layout of an expert.
  std::size_t max_rows;
  // How many rows of outputs a rank may have to show its peers.
  std::size_t window_rows;
};

}  // namespace tutti::core::moe
