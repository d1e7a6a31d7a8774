#pragma once

#include <memory>
#include <span>
#include <string>
#include <tutti/error.hpp>
#include <vector>

#include "mpi/library/datatype.hpp"

namespace tutti::mpi {

// The number that each rank of a communicator has in its world.
using Members = std::shared_ptr<const std::vector<int>>;

// So many elements at an address.
struct Buffer {
  std::size_t bytes() const { return count * type.size(); }

  std::byte* at = nullptr;
  std::size_t count = 0;
  Datatype type{};
};

// The Tutti communicator behind one of MPI's. Only one thread at a time makes a collective on it.
struct Backing {
  // Room for one side of an uneven call.
  struct Blocks {
    explicit Blocks(std::size_t ranks) : buffers(ranks), counts(ranks), offsets(ranks) {}

    std::vector<Buffer> buffers;
    std::vector<std::size_t> counts;
    std::vector<std::size_t> offsets;
  };

  // Of one collective that moves data.
  struct History {
    // On this rank, since the ranks last agreed.
    Count calls = 0;
    Count packed_calls = 0;
    Count longest = 0;
    // What they have agreed on, for so many calls.
    Count period = 4;
    std::size_t envelope = 0;
    bool is_left_to_mpi = false;
  };

  // It takes the communicator over.
  Backing(tutti_comm* made, Members its_members, Count first_stamp);

  // Destroys the communicator, and returns the failure that the program has not heard of, if any.
  std::string close();
  // For one to and one from each rank.
  void make_room_for_envelopes(std::size_t size) {
    if (envelopes.size() < 2 * size * in.counts.size()) envelopes.resize(2 * size * in.counts.size());
  }

  detail::Handle<tutti_comm, tutti_comm_destroy> comm;
  Members members;
  // Random at first, and raised by each call: equal on the members if they have made as many.
  Count stamp;
  bool is_leased = true;
  std::string failure;
  // What the program has been given for the failure, or 0.
  int error_code = 0;
  Blocks in{members->size()};
  Blocks out{members->size()};
  // It holds nothing but what has been sent on this communicator, which padding may therefore repeat.
  std::vector<std::byte> envelopes;
  std::array<History, index_of(Routine::Barrier) / 2> histories;
};

// Collective. Each entry becomes its maximum over the ranks.
void take_maxima(std::span<Count> entries, Handle comm);

// Collective. Whether the latest call of Tutti has succeeded on all ranks. If not, one of those on which it
// has failed warns of the reason and the consequence.
bool have_all_succeeded(tutti_status status, Handle comm, int rank, const char* consequence);

// As take_maxima leaves it, this tells whether all ranks gave the same value.
struct Unanimous {
  explicit Unanimous(Count value) : highest(value), inverted(~value) {}
  bool holds() const { return highest == ~inverted; }

  Count highest;
  Count inverted;
};

template <class Offer>
std::span<Count> entries_of(Offer& offer) {
  static_assert(std::has_unique_object_representations_v<Offer> && sizeof offer % sizeof(Count) == 0);
  return {reinterpret_cast<Count*>(&offer), sizeof offer / sizeof(Count)};
}

}  // namespace tutti::mpi
