#ifndef TUTTI_COMMUNICATOR_HPP
#define TUTTI_COMMUNICATOR_HPP

#include <tutti/tutti.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tutti/buffer.hpp>
#include <tutti/error.hpp>
#include <tutti/stream.hpp>
#include <vector>

namespace tutti {

using Id = tutti_id;

inline Id create_id() {
  Id id{};
  check(tutti_id_create(&id));
  return id;
}

// A field left at zero or empty takes its value from the environment.
struct Options {
  double timeout_seconds = 0;
  std::size_t staging_bytes = 0;
  std::string algorithm{};
  std::string transport{};
  std::string host{};
  std::string pod{};
  std::string nickname{};
};

// The blocks of an uneven buffer, one per rank. No offsets means packed in rank order.
struct Blocks {
  std::span<const std::size_t> counts{};
  std::span<const std::size_t> offsets{};
};

// The calls of a communicator. They block and return nothing, or else enqueue and return a Request.
// Counts follow from the buffers, whose sizes and types are checked.
template <bool kAsync>
class Calls {
 public:
  explicit Calls(tutti_comm* comm, tutti_stream* stream = nullptr) : comm_(comm), stream_(stream) {}

  int rank() const { return tutti_comm_rank(comm_); }
  int size() const { return tutti_comm_size(comm_); }
  int local_rank() const { return tutti_comm_local_rank(comm_); }
  int local_size() const { return tutti_comm_local_size(comm_); }
  tutti_comm* get() const { return comm_; }

  // The same calls, enqueued on `stream`.
  Calls<true> on(const Stream& stream) const { return Calls<true>(comm_, stream.get()); }

  // The number in `other` of one of these ranks, or TUTTI_NO_RANK.
  int translate_rank(int rank, const Calls<false>& other) const {
    check(tutti_comm_translate_rank(comm_, rank, other.get(), &rank));
    return rank;
  }

  auto all_reduce(Input in, Output out, tutti_op op = TUTTI_SUM) const {
    expect(out, in.count, in.type);
    return issue<tutti_all_reduce, tutti_all_reduce_async>(in.data, out.data, in.count, type_of(in), op);
  }
  auto all_reduce(Output data, tutti_op op = TUTTI_SUM) const { return all_reduce(data, data, op); }

  auto reduce(Input in, Output out, tutti_op op, int root) const {
    if (rank() == root) expect(out, in.count, in.type);
    return issue<tutti_reduce, tutti_reduce_async>(in.data, out.data, in.count, type_of(in), op, root);
  }

  auto broadcast(Input in, Output out, int root) const {
    if (rank() == root) expect(in, out.count, out.type);
    return issue<tutti_broadcast, tutti_broadcast_async>(in.data, out.data, out.count, type_of(out), root);
  }
  auto broadcast(Output data, int root) const { return broadcast(data, data, root); }

  auto reduce_scatter(Input in, Output out, tutti_op op = TUTTI_SUM) const {
    expect(in, out.count * ranks(), out.type);
    return issue<tutti_reduce_scatter, tutti_reduce_scatter_async>(in.data, out.data, out.count, type_of(out),
                                                                   op);
  }

  auto all_gather(Input in, Output out) const {
    expect(out, in.count * ranks(), in.type);
    return issue<tutti_all_gather, tutti_all_gather_async>(in.data, out.data, in.count, type_of(in));
  }

  auto gather(Input in, Output out, int root) const {
    if (rank() == root) expect(out, in.count * ranks(), in.type);
    return issue<tutti_gather, tutti_gather_async>(in.data, out.data, in.count, type_of(in), root);
  }

  auto scatter(Input in, Output out, int root) const {
    if (rank() == root) expect(in, out.count * ranks(), out.type);
    return issue<tutti_scatter, tutti_scatter_async>(in.data, out.data, out.count, type_of(out), root);
  }

  auto all_to_all(Input in, Output out) const {
    if (in.count % ranks() != 0) refuse("the input's size is no multiple of the number of ranks");
    expect(out, in.count, in.type);
    return issue<tutti_all_to_all, tutti_all_to_all_async>(in.data, out.data, in.count / ranks(),
                                                           type_of(in));
  }

  auto barrier() const { return issue<tutti_barrier, tutti_barrier_async>(); }

  auto reduce_scatter_v(Input in, Blocks blocks, Output out, tutti_op op = TUTTI_SUM) const {
    expect(in, blocks, out.type);
    expect(out, blocks.counts[own()], out.type);
    return issue<tutti_reduce_scatter_v, tutti_reduce_scatter_v_async>(
        in.data, blocks.counts.data(), offsets(blocks), out.data, type_of(out), op);
  }

  auto all_gather_v(Input in, Output out, Blocks blocks) const {
    expect(out, blocks, in.type);
    expect(in, blocks.counts[own()], in.type);
    return issue<tutti_all_gather_v, tutti_all_gather_v_async>(in.data, out.data, blocks.counts.data(),
                                                               offsets(blocks), type_of(in));
  }

  auto gather_v(Input in, Output out, Blocks blocks, int root) const {
    if (rank() == root) expect(out, blocks, in.type);
    return issue<tutti_gather_v, tutti_gather_v_async>(in.data, in.count, out.data, blocks.counts.data(),
                                                       offsets(blocks), type_of(in), root);
  }

  auto scatter_v(Input in, Blocks blocks, Output out, int root) const {
    if (rank() == root) expect(in, blocks, out.type);
    return issue<tutti_scatter_v, tutti_scatter_v_async>(in.data, blocks.counts.data(), offsets(blocks),
                                                         out.data, out.count, type_of(out), root);
  }

  auto all_to_all_v(Input in, Blocks in_blocks, Output out, Blocks out_blocks) const {
    expect(in, in_blocks, in.type);
    expect(out, out_blocks, in.type);
    return issue<tutti_all_to_all_v, tutti_all_to_all_v_async>(
        in.data, in_blocks.counts.data(), offsets(in_blocks), out.data, out_blocks.counts.data(),
        offsets(out_blocks), type_of(in));
  }

  auto all_to_all_matrix(Input in, Output out, std::span<const std::size_t> matrix) const {
    if (matrix.size() != ranks() * ranks()) refuse("the matrix needs one count for each pair of ranks");
    std::size_t received = 0;
    for (std::size_t peer = 0; peer < ranks(); ++peer) received += matrix[peer * ranks() + own()];
    expect(in, {matrix.subspan(own() * ranks(), ranks())}, in.type);
    expect({out.data, std::min(out.count, received), out.type}, received, in.type);
    return issue<tutti_all_to_all_matrix, tutti_all_to_all_matrix_async>(in.data, out.data, matrix.data(),
                                                                         type_of(in));
  }

  auto send(Input in, int peer, int tag = 0) const {
    return issue<tutti_send, tutti_send_async>(in.data, in.count, type_of(in), peer, tag);
  }

  auto recv(Output out, int peer, int tag = 0, int* sender = nullptr) const {
    return issue<tutti_recv, tutti_recv_async>(out.data, out.count, type_of(out), peer, tag, sender);
  }

  // `offset` counts elements from the start of the peer's window.
  auto put(Input in, int peer, tutti_window* window, std::size_t offset = 0) const {
    return issue<tutti_put, tutti_put_async>(in.data, in.count, type_of(in), peer, window, offset);
  }
  auto get(Output out, int peer, tutti_window* window, std::size_t offset = 0) const {
    return issue<tutti_get, tutti_get_async>(out.data, out.count, type_of(out), peer, window, offset);
  }
  auto put_signal(Input in, int peer, tutti_window* window, std::size_t offset = 0, int number = 0) const {
    return issue<tutti_put_signal, tutti_put_signal_async>(in.data, in.count, type_of(in), peer, window,
                                                           offset, number);
  }
  auto signal(int peer, int number = 0) const {
    return issue<tutti_signal, tutti_signal_async>(peer, number);
  }
  auto wait_signal(int peer, int number = 0, std::size_t count = 1) const {
    return issue<tutti_wait_signal, tutti_wait_signal_async>(peer, number, count);
  }

 protected:
  friend class PremulSum;

  tutti_comm* comm_;
  // Set by the Communicator that destroys the handle. Null if there is none.
  std::shared_ptr<std::atomic<bool>> is_destroyed_;

 private:
  template <auto kBlocking, auto kEnqueuing, class... Arguments>
  auto issue(Arguments... arguments) const {
    if constexpr (kAsync) {
      tutti_request* request = nullptr;
      check(kEnqueuing(comm_, arguments..., stream_, &request));
      return Request(request);
    } else {
      check(kBlocking(comm_, arguments...));
    }
  }

  std::size_t ranks() const {
    if (comm_ == nullptr) refuse("the communicator is destroyed or moved from");
    return static_cast<std::size_t>(size());
  }
  std::size_t own() const { return static_cast<std::size_t>(rank()); }
  static const std::size_t* offsets(Blocks blocks) {
    return blocks.offsets.empty() ? nullptr : blocks.offsets.data();
  }

  [[noreturn]] static void refuse(const std::string& reason) { throw Error(TUTTI_INVALID_ARGUMENT, reason); }

  static tutti_type type_of(Input buffer) {
    if (buffer.type == TUTTI_TYPE_MAX_ENUM) refuse("`{}` has no type; pass an empty span of the call's type");
    return buffer.type;
  }

  static void expect(Input buffer, std::size_t count, tutti_type type) {
    if (buffer.count != count)
      refuse("a buffer holds " + std::to_string(buffer.count) + " elements but the call needs " +
             std::to_string(count));
    if (count != 0 && buffer.type != type) refuse("the input and the output differ in type");
  }

  void expect(Input buffer, Blocks blocks, tutti_type type) const {
    if (blocks.counts.size() != ranks() || (!blocks.offsets.empty() && blocks.offsets.size() != ranks()))
      refuse("counts and offsets need one entry for each rank");
    std::size_t packed = 0;
    for (std::size_t block = 0; block < ranks(); packed += blocks.counts[block++]) {
      const std::size_t offset = blocks.offsets.empty() ? packed : blocks.offsets[block];
      if (blocks.counts[block] > buffer.count - std::min(buffer.count, offset))
        refuse("block " + std::to_string(block) + " ends past the " + std::to_string(buffer.count) +
               " elements of its buffer");
    }
    expect(buffer, buffer.count, type);
  }

  tutti_stream* stream_;
};

// While it lives, a request to stop a std::stop_token ends this thread's waits, those of start-up too.
template <class StopToken>
class Interruptible {
 public:
  explicit Interruptible(StopToken token) : token_(std::move(token)) {
    tutti_set_interrupt_check(
        [](void* stop) { return static_cast<StopToken*>(stop)->stop_requested() ? 1 : 0; }, &token_);
  }
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible() { tutti_set_interrupt_check(nullptr, nullptr); }

 private:
  StopToken token_;
};

// Converts to a tutti_op. It may outlive its Communicator, but not destroy_group() of its group.
class PremulSum {
 public:
  template <Element T>
  PremulSum(const Calls<false>& comm, T scalar) : PremulSum(comm, Input(&scalar, 1, TypeOf<T>::value)) {}
  // Takes the first element.
  PremulSum(const Calls<false>& comm, Input scalar) : comm_(comm) {
    check(
        tutti_op_create_premul_sum(comm.get(), &op_, scalar.count == 0 ? nullptr : scalar.data, scalar.type));
  }
  // For elements of `type`, to which the scalar is not rounded.
  PremulSum(const Calls<false>& comm, double scalar, tutti_type type) : comm_(comm) {
    check(tutti_op_create_premul_sum_double(comm.get(), &op_, scalar, type));
  }
  PremulSum(const PremulSum&) = delete;
  PremulSum& operator=(const PremulSum&) = delete;
  ~PremulSum() {
    if (!comm_.is_destroyed_ || !*comm_.is_destroyed_) tutti_op_destroy(comm_.get(), op_);
  }

  operator tutti_op() const { return op_; }

 private:
  Calls<false> comm_;
  tutti_op op_ = TUTTI_SUM;
};

class Communicator : public Calls<false> {
 public:
  // Takes ownership.
  explicit Communicator(tutti_comm* comm) : Calls(comm) {
    is_destroyed_ = std::make_shared<std::atomic<bool>>(false);
  }
  Communicator(const Id& id, int rank, int size, const Options& options = {}) : Communicator(nullptr) {
    const tutti_options plain = to_c(options);
    check(tutti_comm_create(&comm_, &id, rank, size, &plain));
  }
  Communicator(Communicator&& other) noexcept
      : Calls(std::exchange(other.comm_, nullptr)), borrowed_(other.borrowed_) {
    is_destroyed_.swap(other.is_destroyed_);
  }
  Communicator& operator=(Communicator&& other) noexcept {
    Communicator taken(std::move(other));
    std::swap(comm_, taken.comm_);
    std::swap(borrowed_, taken.borrowed_);
    is_destroyed_.swap(taken.is_destroyed_);
    return *this;
  }
  ~Communicator() {
    if (!borrowed_) tutti_comm_destroy(release());
  }

  static Communicator from_env(const Options& options = {}) {
    const tutti_options plain = to_c(options);
    return Communicator(detail::create(tutti_comm_from_env, &plain));
  }

  static Communicator from_store(const tutti_store& store, const std::string& key, int rank, int size,
                                 const Options& options = {}) {
    const tutti_options plain = to_c(options);
    return Communicator(detail::create(tutti_comm_from_store, &store, key.c_str(), rank, size, &plain));
  }

  static std::vector<Communicator> create_all(int size, const Options& options = {}) {
    const tutti_options plain = to_c(options);
    std::vector<tutti_comm*> handles(static_cast<std::size_t>(std::clamp(size, 1, TUTTI_MAX_RANKS)));
    std::vector<Communicator> all;
    all.reserve(handles.size());
    check(tutti_comm_create_all(handles.data(), size, &plain));
    for (tutti_comm* handle : handles) all.emplace_back(handle);
    return all;
  }

  // Empty for TUTTI_NO_COLOR.
  std::optional<Communicator> split(int color, int key = 0, const Options& options = {}) const {
    const tutti_options plain = to_c(options);
    tutti_comm* child = nullptr;
    check(tutti_comm_split(comm_, &child, color, key, &plain));
    if (child == nullptr) return std::nullopt;
    return Communicator(child);
  }

  Communicator subset(std::span<const int> members, int tag = 0, const Options& options = {}) const {
    const tutti_options plain = to_c(options);
    tutti_comm* child = nullptr;
    check(tutti_comm_subset(comm_, &child, members.data(), count_of(members), tag, &plain));
    return Communicator(child);
  }

  // Both borrow the group, which lasts until destroy_group() or the end of this communicator.
  Communicator create_group(const std::string& name, std::span<const int> members,
                            const Options& options = {}) const {
    const tutti_options plain = to_c(options);
    check(tutti_named_group_create(comm_, nullptr, name.c_str(), members.data(), count_of(members), &plain));
    return group(name);
  }
  Communicator group(const std::string& name) const {
    Communicator found(nullptr);
    found.borrowed_ = true;
    found.is_destroyed_ = is_destroyed_;
    check(tutti_named_group_find(comm_, &found.comm_, name.c_str()));
    return found;
  }
  void destroy_group(const std::string& name) const { check(tutti_named_group_destroy(comm_, name.c_str())); }

  // Those that are known to have died, left or caused a timeout.
  std::vector<int> failed_ranks() const {
    std::vector<int> failed(static_cast<std::size_t>(std::max(size(), 1)));
    int count = 0;
    check(tutti_comm_failed_ranks(comm_, failed.data(), &count));
    failed.resize(static_cast<std::size_t>(count));
    return failed;
  }
  Communicator shrink(std::span<const int> excluded, const Options& options = {}) const {
    const tutti_options plain = to_c(options);
    tutti_comm* child = nullptr;
    check(tutti_comm_shrink(comm_, &child, excluded.data(), count_of(excluded), &plain));
    return Communicator(child);
  }
  // One rank gives the id with which the newcomers join.
  Communicator grow(int new_size, const std::optional<Id>& id = {}, const Options& options = {}) const {
    const tutti_options plain = to_c(options);
    tutti_comm* child = nullptr;
    check(tutti_comm_grow(comm_, &child, id ? &*id : nullptr, new_size, &plain));
    return Communicator(child);
  }

  void abort() const { check(tutti_comm_abort(comm_)); }
  tutti_status status() const { return tutti_comm_status(comm_); }
  void set_timeout(double seconds) const { check(tutti_comm_set_timeout(comm_, seconds)); }
  // Which ranks hold up the current collective; empty if none is under way.
  std::string blame() const {
    std::array<char, 2048> text{};
    check(tutti_comm_blame(comm_, text.data(), text.size()));
    return text.data();
  }
  // The lowest rank on each rank's host.
  std::vector<int> hosts() const {
    std::vector<int> lowest(static_cast<std::size_t>(std::max(size(), 1)));
    check(tutti_comm_hosts(comm_, lowest.data()));
    return lowest;
  }
  // Throws a failure of this rank's last calls, which the destructor can only log and tell the launcher.
  void destroy() { check(tutti_comm_destroy(release())); }

  // Collective, so no destructor does it: a window lasts until it is deregistered or the communicator
  // ends. `window` is set when the call has run, which in a group is at its end.
  void register_window(Output memory, tutti_window*& window) const {
    check(tutti_window_register(comm_, &window, memory.data, memory.count * tutti_type_size(memory.type)));
  }
  void deregister_window(tutti_window* window) const { check(tutti_window_deregister(comm_, window)); }

 private:
  tutti_comm* release() {
    if (is_destroyed_ && !borrowed_) *is_destroyed_ = true;
    return std::exchange(comm_, nullptr);
  }

  static int count_of(std::span<const int> members) {
    return static_cast<int>(std::min<std::size_t>(members.size(), INT_MAX));
  }

  static tutti_options to_c(const Options& options) {
    const auto or_null = [](const std::string& text) { return text.empty() ? nullptr : text.c_str(); };
    return {sizeof(tutti_options),      options.timeout_seconds,
            options.staging_bytes,      or_null(options.algorithm),
            or_null(options.transport), or_null(options.host),
            or_null(options.pod),       nullptr,
            or_null(options.nickname)};
  }

  bool borrowed_ = false;
};

}  // namespace tutti

#endif
