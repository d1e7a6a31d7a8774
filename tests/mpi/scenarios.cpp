// What MPI programs do around their collectives. The first argument names a scenario.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <complex>
#include <filesystem>
#include <map>
#include <numeric>
#include <thread>

#include "program.hpp"

namespace {

int rank = 0;
int size = 0;
char** arguments = nullptr;

void check_sum(MPI_Comm comm, int salt = 0) {
  const int ranks = size_of(comm);
  int sum = rank_in(comm) + salt;
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
  expect(sum == ranks * (ranks - 1) / 2 + ranks * salt, "the sum");
}

int class_of(int code) {
  int error_class = 0;
  MPI_Error_class(code, &error_class);
  return error_class;
}

// MPI's handlers have this signature.
void print_error(MPI_Comm* /*comm*/, int* code, ...) {  // NOLINT(*-variadic-*)
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(*code, text.data(), &length);
  expect(class_of(*code) != MPI_SUCCESS, "the error's class");
  std::printf("handler of %d: %s\n", rank, text.data());
  static_cast<void>(std::fflush(stdout));
}

MPI_Comm with_handler(MPI_Comm comm) {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(print_error, &handler);
  MPI_Comm_set_errhandler(comm, handler);
  return comm;
}

// A send that needs its receiver's help comes before a collective in which that receiver already waits.
void progress() {
  for (const bool receiver_waits : {true, false})
    for (MPI_Comm comm : {MPI_COMM_WORLD, duplicate(MPI_COMM_WORLD)}) {
      std::vector<int> data(4'000'003, rank);
      const int count = static_cast<int>(data.size());
      MPI_Request request = MPI_REQUEST_NULL;
      if (rank == 0 && receiver_waits) MPI_Irecv(data.data(), count, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
      if (rank == 0 && !receiver_waits)
        MPI_Recv(data.data(), count, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      if (rank == 1) {
        usleep(20'000);
        receiver_waits ? MPI_Ssend(data.data(), count, MPI_INT, 0, 0, MPI_COMM_WORLD)
                       : MPI_Isend(data.data(), count, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
      }
      check_sum(comm);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
      expect(rank != 0 || std::ranges::count(data, 1) == count, "the message");
    }
  int pending = 1;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallreduce(MPI_IN_PLACE, &pending, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
  if (rank == 0) MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  expect(pending == size, "the nonblocking sum");
}

void mismatch() {
  std::array<float, 5> data{};
  MPI_Allreduce(MPI_IN_PLACE, data.data(), rank == 1 ? 5 : 4, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  std::printf("unreachable\n");
}

void handled_mismatches() {
  std::vector<float> in(300'000);
  std::vector<float> out(in.size() * size);
  const auto fails = [](auto call) {
    MPI_Comm comm = with_handler(duplicate(MPI_COMM_WORLD));
    const int code = call(comm);
    expect(code != MPI_SUCCESS && MPI_Barrier(comm) == code, "the error's code");
    MPI_Comm_free(&comm);
  };
  fails([&](MPI_Comm comm) {
    return MPI_Allreduce(in.data(), out.data(), 4, MPI_FLOAT, rank == 1 ? MPI_MAX : MPI_SUM, comm);
  });
  fails([&](MPI_Comm comm) {
    // A rank that only sends hears of it later.
    MPI_Scan(in.data(), out.data(), 4, rank == 1 ? MPI_INT : MPI_FLOAT, MPI_SUM, comm);
    return MPI_Barrier(comm);
  });
  fails([&](MPI_Comm comm) {
    const int count = rank == 1 ? 299'999 : 300'000;
    return MPI_Allgather(in.data(), count, MPI_FLOAT, out.data(), count, MPI_FLOAT, comm);
  });
  fails([&](MPI_Comm comm) {
    return MPI_Allgather(in.data(), rank == 1 ? 3 : 4, MPI_FLOAT, out.data(), 4, MPI_FLOAT, comm);
  });
  fails([&](MPI_Comm comm) {
    const std::vector<int> ones(size, 1);
    std::vector<int> places(size);
    std::iota(places.begin(), places.end(), 0);
    // By the last call the blocks travel in envelopes.
    for (int call = 0; call <= 8; ++call)
      MPI_Gatherv(in.data(), rank == 1 && call == 8 ? 2 : 1, MPI_FLOAT, out.data(), ones.data(),
                  places.data(), MPI_FLOAT, 0, comm);
    return MPI_Barrier(comm);
  });
  check_sum(duplicate(MPI_COMM_WORLD));
}

// Most blocks are short, but now and then one is far longer than those before it.
void changing_lengths() {
  constexpr int kRoom = 9001;
  for (int turn = 0; turn < 1000; ++turn) {
    const auto length = [&](int one, int other) {
      return (turn + one + other) % 97 == 0 && turn / 300 % 2 == 0
                 ? kRoom - turn
                 : (turn + one + other) % 5 * (1 + turn / 400);
    };
    const int root = turn % size;
    std::vector<int> counts(size);
    std::vector<int> places(size);
    std::vector<int> data(size * kRoom);
    std::vector<int> expected(data.size());
    for (int peer = 0; peer < size; ++peer) {
      counts[peer] = length(rank, peer);
      places[peer] = peer * kRoom;
      std::iota(&data[places[peer]], &data[places[peer]] + counts[peer], 100 * rank + 10 * peer + turn);
      std::iota(&expected[places[peer]], &expected[places[peer]] + counts[peer],
                100 * peer + 10 * rank + turn);
    }
    const std::vector<int> sent = data;
    std::vector<int> gathered(data.size());
    std::vector<int> own(kRoom);
    MPI_Gatherv(&sent[places[root]], counts[root], MPI_INT, gathered.data(), counts.data(), places.data(),
                MPI_INT, root, MPI_COMM_WORLD);
    MPI_Scatterv(sent.data(), counts.data(), places.data(), MPI_INT, own.data(), counts[root], MPI_INT, root,
                 MPI_COMM_WORLD);
    MPI_Alltoallv(MPI_IN_PLACE, nullptr, nullptr, MPI_INT, data.data(), counts.data(), places.data(), MPI_INT,
                  MPI_COMM_WORLD);
    expect(data == expected && (rank != root || gathered == expected) &&
               std::equal(own.begin(), own.end(), &expected[places[root]]),
           "the blocks of turn " + std::to_string(turn));
  }
}

// Only rank 1 has gaps, and only at first.
void packed_copies() {
  constexpr int kCount = 5003;
  MPI_Datatype strided = MPI_DATATYPE_NULL;
  MPI_Type_vector(kCount, 1, 2, MPI_INT, &strided);
  MPI_Type_commit(&strided);
  for (int turn = 0; turn < 100; ++turn) {
    const bool has_gaps = rank == 1 && turn < 28;
    std::vector<int> data(2 * kCount, rank == 0 ? turn : -1);
    MPI_Bcast(data.data(), has_gaps ? 1 : kCount, has_gaps ? strided : MPI_INT, 0, MPI_COMM_WORLD);
    expect(data[has_gaps ? 2 * kCount - 2 : kCount - 1] == turn, "the last element");
  }
}

// Rank 1 finalizes instead of making the very first call.
void missing() {
  MPI_Comm comm = with_handler(split(MPI_COMM_WORLD, 0, -rank));
  with_handler(MPI_COMM_WORLD);
  if (rank != 1) expect(MPI_Barrier(comm) != MPI_SUCCESS, "the barrier fails");
}

void late() {
  check_sum(MPI_COMM_WORLD);
  std::printf("pid %d\n", getpid());
  static_cast<void>(std::fflush(stdout));
  while (rank == 1 && !std::filesystem::exists("go")) usleep(10'000);
  MPI_Barrier(MPI_COMM_WORLD);
}

void unmatched_broadcast() {
  int value = 0;
  if (rank == 0) MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
}

// They get the classes that MPI gives them, and harm nothing.
void invalid() {
  MPI_Comm comm = duplicate(MPI_COMM_WORLD);
  for (MPI_Comm each : {comm, MPI_COMM_WORLD, MPI_COMM_SELF})
    MPI_Comm_set_errhandler(each, MPI_ERRORS_RETURN);
  MPI_Datatype uncommitted = MPI_DATATYPE_NULL;
  MPI_Type_vector(2, 1, 2, MPI_FLOAT, &uncommitted);
  std::array<float, 64> in{};
  std::array<float, 64> out{};
#define ALIKE(name, ...)                                                              \
  expect(class_of(PMPI_##name(__VA_ARGS__)) != MPI_SUCCESS &&                         \
             class_of(MPI_##name(__VA_ARGS__)) == class_of(PMPI_##name(__VA_ARGS__)), \
         #__VA_ARGS__)
  ALIKE(Allreduce, in.data(), out.data(), 1, MPI_FLOAT, MPI_OP_NULL, comm);
  ALIKE(Allreduce, in.data(), out.data(), 1, MPI_FLOAT, MPI_BAND, comm);
  ALIKE(Allreduce, in.data(), out.data(), 1, MPI_FLOAT, MPI_SUM, MPI_COMM_NULL);
  ALIKE(Allreduce, in.data(), MPI_IN_PLACE, 1, MPI_FLOAT, MPI_SUM, comm);
  ALIKE(Reduce, in.data(), out.data(), 1, MPI_FLOAT, MPI_SUM, size, comm);
  ALIKE(Bcast, in.data(), -1, MPI_FLOAT, 0, comm);
  ALIKE(Bcast, in.data(), 1, MPI_FLOAT, -9, comm);
  ALIKE(Bcast, in.data(), 1, MPI_DATATYPE_NULL, 0, comm);
  ALIKE(Allgather, in.data(), 1, uncommitted, out.data(), 2, MPI_FLOAT, comm);
  check_sum(comm);
}

void left_to_mpi() {
  std::array<int, 2> located{-rank, rank};
  MPI_Allreduce(MPI_IN_PLACE, located.data(), 1, MPI_2INT, MPI_MINLOC, MPI_COMM_WORLD);
  expect(located[1] == size - 1, "MINLOC");
  long double wide = 1.5;
  MPI_Allreduce(MPI_IN_PLACE, &wide, 1, MPI_LONG_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  expect(wide == 1.5L * size, "long double");
  std::complex<double> turn(0, 1);
  MPI_Allreduce(MPI_IN_PLACE, &turn, 1, MPI_C_DOUBLE_COMPLEX, MPI_PROD, MPI_COMM_WORLD);
  expect(std::abs(turn - std::pow(std::complex<double>(0, 1), size)) < 1e-9, "a complex product");
  check_sum(MPI_COMM_SELF);

  MPI_Comm inter = MPI_COMM_NULL;
  MPI_Intercomm_create(split(MPI_COMM_WORLD, rank == 0 ? 0 : 1, rank), 0, MPI_COMM_WORLD, rank == 0 ? 1 : 0,
                       0, &inter);
  int others = 0;
  const int one = 1;
  MPI_Allreduce(&one, &others, 1, MPI_INT, MPI_SUM, inter);
  expect(others == (rank == 0 ? size - 1 : 1), "an intercommunicator");
  MPI_Comm merged = MPI_COMM_NULL;
  MPI_Intercomm_merge(inter, rank == 0 ? 1 : 0, &merged);
  check_sum(merged);
}

void constructors() {
  const auto check = [](auto make) {
    MPI_Comm comm = MPI_COMM_NULL;
    make(&comm);
    if (comm == MPI_COMM_NULL) return;
    check_sum(comm);
    MPI_Comm_free(&comm);
  };
  MPI_Comm world = MPI_COMM_WORLD;
  MPI_Group all = MPI_GROUP_NULL;
  MPI_Group pair = MPI_GROUP_NULL;
  const std::array chosen{size - 1, 0};
  const std::array shape{size, 1};
  const std::array kept{1, 0};
  const std::vector<int> zeros(size);
  MPI_Comm_group(world, &all);
  MPI_Group_incl(all, 2, chosen.data(), &pair);
  check([&](MPI_Comm* made) { MPI_Comm_dup_with_info(world, MPI_INFO_NULL, made); });
  check(
      [&](MPI_Comm* made) { MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, -rank, MPI_INFO_NULL, made); });
  check([&](MPI_Comm* made) { MPI_Comm_create(world, pair, made); });
  if (rank == 0 || rank == size - 1)
    check([&](MPI_Comm* made) { MPI_Comm_create_group(world, pair, 5, made); });
  check([&](MPI_Comm* made) { MPI_Graph_create(world, size, zeros.data(), zeros.data(), 1, made); });
  check([&](MPI_Comm* made) {
    MPI_Dist_graph_create(world, 0, zeros.data(), zeros.data(), zeros.data(), zeros.data(), MPI_INFO_NULL, 0,
                          made);
  });
  check([&](MPI_Comm* made) {
    MPI_Dist_graph_create_adjacent(world, 0, zeros.data(), zeros.data(), 0, zeros.data(), zeros.data(),
                                   MPI_INFO_NULL, 0, made);
  });
  check([&](MPI_Comm* made) {
    MPI_Comm grid = MPI_COMM_NULL;
    MPI_Cart_create(world, 2, shape.data(), kept.data(), 1, &grid);
    MPI_Cart_sub(grid, kept.data(), made);
  });
  check([&](MPI_Comm* made) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm_idup(world, made, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  });
}

auto descriptors() { return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}); }

void short_lived() {
  for (int turn = 0; turn < 3000; ++turn) {
    MPI_Comm comm = turn % 2 == 0 ? duplicate(MPI_COMM_WORLD) : split(MPI_COMM_WORLD, 0, -rank);
    check_sum(comm, turn);
    MPI_Comm_free(&comm);
  }
}

void long_lived() {
  const auto before = descriptors();
  std::vector<MPI_Comm> comms(2000);
  for (MPI_Comm& comm : comms) check_sum(comm = duplicate(MPI_COMM_WORLD));
  for (int busy = 0; busy < 40; ++busy)
    for (int call = 0; call < 1100; ++call) check_sum(comms[1000 + busy], call);
  expect(descriptors() - before < 140, "few descriptors");
  for (MPI_Comm& comm : comms) MPI_Comm_free(&comm);
}

void threads() {
  std::vector<std::jthread> workers;
  workers.reserve(3);
  for (int worker = 0; worker < 3; ++worker)
    workers.emplace_back([worker, own = duplicate(MPI_COMM_WORLD)] {
      for (int turn = 0; turn < 8; ++turn) {
        MPI_Comm comm = duplicate(own);
        for (int call = 0; call < 50; ++call) check_sum(call % 2 == 0 ? own : comm, 100 * worker + call);
        MPI_Comm_free(&comm);
      }
    });
}

void finalize_callback() {
  const auto last_words = [](MPI_Comm, int, void*, void*) {
    check_sum(MPI_COMM_WORLD);
    return MPI_SUCCESS;
  };
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, last_words, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
}

// The program's attribute is older than Tutti's, and is deleted later.
void free_callback() {
  const auto last_words = [](MPI_Comm comm, int, void*, void*) {
    check_sum(comm);
    return MPI_SUCCESS;
  };
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_DUP_FN, last_words, &key, nullptr);
  MPI_Comm parent = duplicate(MPI_COMM_WORLD);
  MPI_Comm_set_attr(parent, key, nullptr);
  for (int turn = 0; turn < 5; ++turn) {
    MPI_Comm comm = duplicate(parent);
    MPI_Comm_free(&comm);
    // It may get the same handle.
    comm = duplicate(MPI_COMM_SELF);
    check_sum(comm);
    MPI_Comm_free(&comm);
  }
  MPI_Comm_free(&parent);
}

// MPI_Comm_create_group is no collective of its parent, so it may run beside one.
void threads_with_groups() {
  const std::jthread maker([] {
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    for (int turn = 0; turn < 20; ++turn) {
      MPI_Comm comm = MPI_COMM_NULL;
      MPI_Comm_create_group(MPI_COMM_WORLD, all, 1, &comm);
      check_sum(comm, turn);
      MPI_Comm_free(&comm);
    }
  });
  for (int call = 0; call < 300; ++call) {
    check_sum(MPI_COMM_WORLD, call);
    usleep(10);
  }
}

void rare_datatypes() {
  MPI_Datatype real = MPI_DATATYPE_NULL;
  MPI_Datatype row = MPI_DATATYPE_NULL;
  MPI_Datatype copy = MPI_DATATYPE_NULL;
  MPI_Type_create_f90_real(15, 300, &real);
  MPI_Type_contiguous(1001, real, &row);
  MPI_Type_commit(&row);
  MPI_Type_dup(MPI_DOUBLE, &copy);
  std::vector<double> data(1001, rank + 1);
  MPI_Bcast(data.data(), 1, row, 0, MPI_COMM_WORLD);
  MPI_Allreduce(MPI_IN_PLACE, data.data(), 1001, rank == 0 ? copy : MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  expect(data == std::vector<double>(1001, size), "the sums");
}

void throwing_handler() {
  struct Thrown {
    static void by_handler(MPI_Comm* /*comm*/, int* /*code*/, ...) {
      throw Thrown();
    }  // NOLINT(*-variadic-*)
  };
  MPI_Comm comm = duplicate(MPI_COMM_WORLD);
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(Thrown::by_handler, &handler);
  MPI_Comm_set_errhandler(comm, handler);
  std::array<int, 9> data{};
  int caught = 0;
  for (const bool is_mismatch : {false, true}) try {
      is_mismatch ? MPI_Allreduce(MPI_IN_PLACE, data.data(), rank + 1, MPI_INT, MPI_SUM, comm)
                  : MPI_Bcast(data.data(), 1, MPI_INT, size, comm);
    } catch (const Thrown&) {
      ++caught;
    }
  expect(caught == 2, "both exceptions");
  check_sum(MPI_COMM_WORLD);
}

// MPI-IO makes collectives of its own.
void file() {
  MPI_File shared = MPI_FILE_NULL;
  int next = -1;
  MPI_File_open(MPI_COMM_WORLD, "shared", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &shared);
  MPI_File_write_at_all(shared, rank * MPI_Offset{sizeof rank}, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_sync(shared);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_File_read_at_all(shared, (rank + 1) % size * MPI_Offset{sizeof rank}, &next, 1, MPI_INT,
                       MPI_STATUS_IGNORE);
  MPI_File_close(&shared);
  expect(next == (rank + 1) % size, "the file");
}

// The children are started without Tutti.
void spawn() {
  MPI_Comm other = MPI_COMM_NULL;
  MPI_Comm merged = MPI_COMM_NULL;
  MPI_Comm_get_parent(&other);
  const bool is_child = other != MPI_COMM_NULL;
  if (!is_child)
    MPI_Comm_spawn(arguments[0], arguments + 1, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other,
                   MPI_ERRCODES_IGNORE);
  MPI_Intercomm_merge(other, is_child ? 1 : 0, &merged);
  check_sum(merged);
  MPI_Comm copy = duplicate(merged);
  check_sum(copy);
  MPI_Comm_free(&copy);
  MPI_Comm_free(&merged);
  MPI_Comm_disconnect(&other);
}

// Rank 0 has one element of more bytes than an int can count, and the others many short ones.
void large() {
  constexpr int kRow = 1 << 20;
  constexpr int kRows = 2049;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  rank == 0 ? MPI_Type_vector(kRows, kRow, kRow + 1, MPI_BYTE, &type)
            : MPI_Type_contiguous(kRow, MPI_BYTE, &type);
  MPI_Type_commit(&type);
  const std::size_t stride = rank == 0 ? kRow + 1 : kRow;
  std::vector<unsigned char> data(kRows * stride);
  const auto is_right = [&](int offset) {
    for (int row = 0; row < kRows; ++row)
      if (data[row * stride + row] != (row + offset) % 251) return false;
    return true;
  };
  std::vector<int> counts(size, 0);
  const std::vector<int> places(size, 0);
  const int count = rank == 0 ? 1 : kRows;
  for (int row = 0; rank == 0 && row < kRows; ++row) data[row * stride + row] = row % 251;
  MPI_Bcast(data.data(), count, type, 0, MPI_COMM_WORLD);
  expect(is_right(0), "the broadcast");
  for (int row = 0; rank == 1 && row < kRows; ++row) data[row * stride + row] = (row + 1) % 251;
  counts[1] = count;
  MPI_Gatherv(data.data(), rank == 1 ? count : 0, type, data.data(), counts.data(), places.data(), type, 0,
              MPI_COMM_WORLD);
  expect(rank > 1 || is_right(1), "the gather");
#if MPI_VERSION >= 4
  data.assign(data.size(), rank + 1);
  MPI_Allreduce_c(MPI_IN_PLACE, data.data(), MPI_Count{INT_MAX} + 10, MPI_UINT8_T, MPI_MAX, MPI_COMM_WORLD);
  expect(data[INT_MAX + 9L] == size && data[INT_MAX + 10L] == rank + 1, "the large count");
#endif
}

#if MPI_VERSION >= 4
int session() {
  MPI_Session own = MPI_SESSION_NULL;
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &own);
  MPI_Group_from_session_pset(own, "mpi://WORLD", &group);
  MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  check_sum(comm);
  MPI_Comm copy = duplicate(comm);
  MPI_Comm_free(&comm);
  check_sum(copy);
  MPI_Comm_free(&copy);
  const auto before = descriptors();
  std::vector<MPI_Comm> more(100);
  for (MPI_Comm& each : more) {
    MPI_Comm_create_from_group(group, "more", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &each);
    check_sum(each);
  }
  expect(descriptors() - before < 40, "few descriptors");
  for (MPI_Comm& each : more) MPI_Comm_free(&each);
  MPI_Group_free(&group);
  return MPI_Session_finalize(&own);
}
#endif

}  // namespace

int main(int argc, char** argv) {
  const std::string name = argv[1];
#if MPI_VERSION >= 4
  if (name == "session") return session();
#endif
  int provided = 0;
  MPI_Init_thread(&argc, &argv, name.starts_with("threads") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                  &provided);
  rank = rank_in(MPI_COMM_WORLD);
  size = size_of(MPI_COMM_WORLD);
  arguments = argv;
#define NAMED(scenario) \
  { #scenario, scenario }
  const std::map<std::string, void (*)()> scenarios{NAMED(progress),
                                                    NAMED(mismatch),
                                                    NAMED(handled_mismatches),
                                                    NAMED(missing),
                                                    NAMED(late),
                                                    NAMED(unmatched_broadcast),
                                                    NAMED(invalid),
                                                    NAMED(left_to_mpi),
                                                    NAMED(constructors),
                                                    NAMED(short_lived),
                                                    NAMED(long_lived),
                                                    NAMED(threads),
                                                    NAMED(finalize_callback),
                                                    NAMED(file),
                                                    NAMED(spawn),
                                                    NAMED(large),
                                                    NAMED(free_callback),
                                                    NAMED(threads_with_groups),
                                                    NAMED(rare_datatypes),
                                                    NAMED(throwing_handler),
                                                    NAMED(changing_lengths),
                                                    NAMED(packed_copies)};
  scenarios.at(name)();
  return MPI_Finalize() == MPI_SUCCESS ? 0 : 4;
}
