// Where each choice of one dispatch goes. Every rank works it out from the choices of all, so no counts or
// indices travel, and all ranks come to the same decision.
#pragma once

#include "moe/context.hpp"

namespace tutti::core::moe {

// This rank's own tokens. Arrays have Shape::choices entries for each.
struct Choices {
  // Refuses nothing itself, since the peers must hear of it.
  Refusal take(const tutti_moe_tokens& given, const Context& context, const Choices* like);

  std::size_t tokens = 0;
  // Of any rank in this dispatch.
  std::size_t max_tokens = 0;
  // -1 where nothing is chosen.
  std::vector<std::int32_t> copies;
  // Empty if none were given.
  std::vector<float> weights;
  // By token.
  std::vector<std::uint8_t> active;
};

// A choice of one of this rank's experts.
struct Arrival {
  std::int32_t token;
  std::int32_t k;
  std::int32_t local_expert;
  // Among the rows that the caller sees, and among those in the window.
  std::int32_t row;
  std::int32_t place;
  // A token has one slot on a rank, however many experts it chose there.
  std::int32_t slot;
  bool opens_slot;
  float weight;
};

// Where the output for one of this rank's choices will lie.
struct Departure {
  // As in Arrival. Only a choice of this rank's own experts has a row.
  std::int32_t place;
  std::int32_t row;
  // -1 unless it is the token's first choice on that rank.
  std::int32_t slot;
};

class Routing {
 public:
  // Returns why no rank takes this dispatch, if so.
  std::optional<Error> compute(const Context& context, int region, const Choices& own);

  // Ordered by token and k.
  std::span<const Arrival> arrivals_from(int source) const {
    return std::span(arrivals_).subspan(first_arrival_[source],
                                        first_arrival_[source + 1] - first_arrival_[source]);
  }
  std::size_t arrivals() const { return arrivals_.size(); }
  std::span<const Departure> departures() const { return departures_; }
  // Rows that distant ranks send back lie rank by rank. These give where this rank's begin at `source`, and
  // where those of `peer` begin here.
  std::size_t first_return_to(int source) const { return first_return_to_[source]; }
  std::size_t first_return_from(int peer) const { return first_return_from_[peer]; }
  std::size_t returns() const { return first_return_from_.back(); }
  // How many rows a rank has among its outputs in the window, and among its sums.
  std::size_t places_on(int rank) const { return places_[rank]; }
  std::size_t slots_on(int rank) const { return slots_[rank]; }

  std::size_t rows() const { return rows_; }
  std::span<const std::size_t> counts() const { return counts_; }
  std::span<const std::size_t> offsets() const { return offsets_; }
  // By copy, from all ranks.
  std::span<const std::int32_t> rows_by_copy() const { return rows_by_copy_; }

 private:
  void scan(const Context& context, int source, int region);
  std::optional<Error> lay_out(const Shape& shape);
  void assign_rows(const Context& context, const Choices& own);

  std::vector<Arrival> arrivals_;
  std::vector<std::size_t> first_arrival_;
  std::vector<Departure> departures_;
  std::vector<std::size_t> first_return_to_;
  std::vector<std::size_t> first_return_from_;
  std::size_t rows_ = 0;
  // In the batched layout.
  std::size_t rows_of_an_expert_ = 0;
  std::vector<std::size_t> counts_;
  std::vector<std::size_t> offsets_;

  // By copy.
  std::vector<std::int32_t> rows_by_copy_;
  std::vector<std::int32_t> first_place_;
  // By rank.
  std::vector<std::size_t> places_;
  std::vector<std::int32_t> slots_;
  std::vector<std::int32_t> latest_token_;
};

}  // namespace tutti::core::moe
