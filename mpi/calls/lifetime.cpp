// MPI's start and end, and the making of communicators. All their ranks are known to be present there, so
// agreeing on a backing cannot hang, and a rank that misses the first collective can be named.
#include "mpi/calls/call.hpp"

namespace tutti::mpi {
namespace {

constinit int code_of_finalize = kSuccess;

// MPI_Finalize first deletes the attributes of MPI_COMM_SELF, whose callbacks may make collectives. The one
// that was set first comes last, and still before MPI waits for the other ranks.
int close_world(Handle /*self*/, int /*key*/, void* /*value*/, void* /*state*/) {
  is_finalized.store(true, std::memory_order_relaxed);
  try {
    const Attachment* const attachment = Attachment::of_world();
    if (attachment == nullptr || attachment->world() == nullptr) return kSuccess;
    const std::string failure = attachment->world()->close();
    if (!failure.empty()) throw Error(TUTTI_MISMATCH, failure);
  } catch (...) {
    code_of_finalize = raise_current_error(Routine::Finalize, library->comm_world, nullptr);
  }
  try {
    if (summary.is_on()) summary.print_for(library->comm_world);
  } catch (...) {
    code_of_finalize = raise_current_error(Routine::Finalize, library->comm_world, nullptr);
  }
  return kSuccess;
}

// MPI's own call is outside the `try`, since a program's error handler may throw.
template <class Body>
int after(int code, Routine routine, Handle comm, Body body) {
  if (code != kSuccess) return code;
  try {
    body();
  } catch (...) {
    return raise_current_error(routine, comm, nullptr);
  }
  return kSuccess;
}

template <Routine kRoutine, class... Arguments>
int init(Arguments... arguments) {
  return after(library->call(kRoutine, arguments...), kRoutine, library->comm_world, [] {
    if (Attachment::of_world() != nullptr) return;
    require_success(
        library->comm_set_attr(library->comm_self, library->make_attribute_key(close_world), nullptr));
    Attachment::attach(library->comm_world);
  });
}

int finalize() {
  const int code = library->call(Routine::Finalize);
  return code != kSuccess ? code : code_of_finalize;
}

template <std::size_t>
using Word = void*;

template <Routine kRoutine, std::size_t... kMiddle>
int construct(Handle parent, Word<kMiddle>... middle, void* child) {
  return after(library->call(kRoutine, parent, middle..., child), kRoutine, parent, [&] {
    if (const Attachment* const attachment =
            is_finalized.load(std::memory_order_relaxed) ? nullptr : Attachment::look_up(parent))
      attachment->attach_child(parent, Handle::at(child, 0), kRoutine);
  });
}

template <Routine kRoutine>
int free_communicator(void* comm) {
  Attachment::Freeing freeing(comm != nullptr ? Handle::at(comm, 0) : Handle());
  return library->call(kRoutine, comm);
}

template <Routine kRoutine, std::size_t... kMiddle>
void put_constructor(RoutineTable& table, std::index_sequence<kMiddle...> /*middle*/) {
  int (*const function)(Handle, Word<kMiddle>..., void*) = construct<kRoutine, kMiddle...>;
  put(table, kRoutine, function);
}

}  // namespace

void put_lifetime_calls(RoutineTable& table) {
  int (*const plain)(int*, char***) = init<Routine::Init>;
  int (*const threaded)(int*, char***, int, int*) = init<Routine::Init_thread>;
  put(table, Routine::Init, plain);
  put(table, Routine::Init_thread, threaded);
  put(table, Routine::Finalize, finalize);
  put(table, Routine::Comm_free, free_communicator<Routine::Comm_free>);
  put(table, Routine::Comm_disconnect, free_communicator<Routine::Comm_disconnect>);
#define TUTTI_PUT(name, arity) put_constructor<Routine::name>(table, std::make_index_sequence<(arity)-2>());
  TUTTI_MPI_CONSTRUCTORS(TUTTI_PUT)
#undef TUTTI_PUT
}

}  // namespace tutti::mpi
