#include "comm/recovery.hpp"

#include <algorithm>

#include "api/boundary.hpp"
#include "api/handles.hpp"

using namespace tutti::api;
using namespace tutti::core;

tutti_status tutti_comm_failed_ranks(tutti_comm* comm, int* ranks, int* count) {
  return guard([&] {
    require(ranks, "ranks");
    int& found = require(count, "count") = 0;
    const std::vector<int> failed = failed_ranks(*require_own(comm).state);
    found = static_cast<int>(std::ranges::copy(failed, ranks).out - ranks);
  });
}

tutti_status tutti_comm_shrink(tutti_comm* parent, tutti_comm** comm, const int* excluded, int count,
                               const tutti_options* options) {
  return guard([&] {
    tutti_comm*& handle = result(comm, "comm");
    require_range("the count", count, 0, kMaxRanks);
    if (count != 0) require(excluded, "excluded");
    const std::shared_ptr<Communicator> state = require_own(parent, "parent").state;
    handle = new tutti_comm(shrink(*state, {excluded, static_cast<std::size_t>(count)}, options));
  });
}

tutti_status tutti_comm_grow(tutti_comm* parent, tutti_comm** comm, const tutti_id* id, int size,
                             const tutti_options* options) {
  return guard([&] {
    tutti_comm*& handle = result(comm, "comm");
    Communicator& old = *require_own(parent, "parent").state;
    old.watchdog.share_shortage([&] { handle = new tutti_comm(grow(old, id, size, options)); });
  });
}
