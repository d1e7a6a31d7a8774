// The large-count forms on an MPI that lacks them. mpi4py looks for them at run time and finds ours, so they
// must exist there too: they narrow their arguments, and make the plain call.
#include <algorithm>
#include <vector>

#include "mpi/calls/call.hpp"

namespace tutti::mpi {
namespace {

constinit RoutineTable plain_calls{};

// Which arrays of a call mean something on this rank, and so may be read.
enum class Arrays : std::uint8_t { all, of_root, of_own_group, unless_in_place };

class Narrower {
 public:
  Narrower(Handle comm, Arrays arrays, const void* in, int root) {
    int is_inter = 0;
    int rank = 0;
    require_success(library->comm_test_inter(comm, &is_inter));
    require_success(library->comm_rank(comm, &rank));
    const bool counts_remote = is_inter != 0 && arrays != Arrays::of_own_group;
    require_success((counts_remote ? library->comm_remote_size : library->comm_size)(comm, &length_));
    if (arrays == Arrays::of_root && root != (is_inter != 0 ? library->constants.root : rank)) length_ = 0;
    if (arrays == Arrays::unless_in_place && library->is_in_place(in)) arrays_to_skip_ = 2;
  }

  bool has_overflowed() const { return has_overflowed_; }

  // A count that does not fit becomes one that MPI refuses, unless it means nothing on this rank.
  int operator()(Count count) const { return std::in_range<int>(count) ? static_cast<int>(count) : -1; }
  const int* operator()(const Count* array) {
    if (arrays_to_skip_-- > 0 || array == nullptr || length_ == 0) return nullptr;
    has_overflowed_ |= !std::all_of(array, array + length_, std::in_range<int, Count>);
    return copies_.emplace_back(array, array + length_).data();
  }
  template <class Other>
  Other operator()(Other other) const {
    return other;
  }

 private:
  int length_ = 0;
  int arrays_to_skip_ = 0;
  bool has_overflowed_ = false;
  std::vector<std::vector<int>> copies_;
};

template <Routine kPlain, Arrays kArrays, class... Arguments>
int narrowed(const void* in, Arguments... arguments, Handle comm) {
  int root = 0;
  if constexpr (kArrays == Arrays::of_root)
    root = std::get<sizeof...(arguments) - 1>(std::tuple(arguments...));
  std::optional<Narrower> narrow;
  std::tuple<const void*, decltype((*narrow)(arguments))..., Handle> narrow_arguments;
  try {
    narrow.emplace(comm, kArrays, in, root);
    // Braces keep the order, in which the arrays of the input come first.
    narrow_arguments = {in, (*narrow)(arguments)..., comm};
  } catch (...) {
    return raise_current_error(kPlain, comm, nullptr);
  }
  if (narrow->has_overflowed()) {
    library->comm_call_errhandler(comm, library->constants.err_arg);
    return library->constants.err_arg;
  }
  return std::apply(
      [](auto... all) {
        return reinterpret_cast<int (*)(decltype(all)...)>(plain_calls[index_of(kPlain)])(all...);
      },
      narrow_arguments);
}

// `Arguments` are those between the first buffer and the communicator.
template <Routine kPlain, Arrays kArrays, class... Arguments>
void put_narrowed(RoutineTable& table) {
  const auto large = static_cast<Routine>(index_of(kPlain) + 1);
  int (*const function)(const void*, Arguments..., Handle) = narrowed<kPlain, kArrays, Arguments...>;
  if (!library->has(large)) put(table, large, function);
}

}  // namespace

void put_narrowing_calls(RoutineTable& table) {
  using enum Routine;
  using enum Arrays;
  using Array = const Count*;
  plain_calls = table;
  put_narrowed<Allgather, all, Count, Handle, void*, Count, Handle>(table);
  put_narrowed<Allgatherv, all, Count, Handle, void*, Array, Array, Handle>(table);
  put_narrowed<Allreduce, all, void*, Count, Handle, Handle>(table);
  put_narrowed<Alltoall, all, Count, Handle, void*, Count, Handle>(table);
  put_narrowed<Alltoallv, unless_in_place, Array, Array, Handle, void*, Array, Array, Handle>(table);
  put_narrowed<Alltoallw, unless_in_place, Array, Array, void*, void*, Array, Array, void*>(table);
  put_narrowed<Bcast, all, Count, Handle, int>(table);
  put_narrowed<Exscan, all, void*, Count, Handle, Handle>(table);
  put_narrowed<Gather, all, Count, Handle, void*, Count, Handle, int>(table);
  put_narrowed<Gatherv, of_root, Count, Handle, void*, Array, Array, Handle, int>(table);
  put_narrowed<Reduce, all, void*, Count, Handle, Handle, int>(table);
  put_narrowed<Reduce_scatter, of_own_group, void*, Array, Handle, Handle>(table);
  put_narrowed<Reduce_scatter_block, all, void*, Count, Handle, Handle>(table);
  put_narrowed<Scan, all, void*, Count, Handle, Handle>(table);
  put_narrowed<Scatter, all, Count, Handle, void*, Count, Handle, int>(table);
  put_narrowed<Scatterv, of_root, Array, Array, Handle, void*, Count, Handle, int>(table);
}

}  // namespace tutti::mpi
