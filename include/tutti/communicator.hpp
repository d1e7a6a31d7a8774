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

/// @defgroup communicators_cpp Communicators
/// A tutti::Communicator owns one rank's handle. It inherits its collectives and other calls from
/// tutti::Calls.

/// @defgroup calls_cpp Collectives and other calls
/// These are the collectives, point-to-point calls and one-sided calls of a tutti::Communicator.

/// Identifies a communicator that is to be made. It holds a secret.
/// @ingroup communicators_cpp
using Id = tutti_id;

/// Makes an id, which you send to all ranks. See tutti_id_create().
/// @ingroup communicators_cpp
inline Id create_id() {
  Id id{};
  check(tutti_id_create(&id));
  return id;
}

/// Settings for a new communicator. A field that is left at zero or empty takes its value from the
/// environment.
/// @ingroup communicators_cpp
struct Options {
  /// How long a call may make no progress. It overrides `TUTTI_TIMEOUT`.
  double timeout_seconds = 0;
  /// The size of each rank's staging buffer. It overrides `TUTTI_BUFFSIZE`.
  std::size_t staging_bytes = 0;
  /// The algorithms to use in place of the cost model's choice. It overrides `TUTTI_ALGO`.
  std::string algorithm{};
  /// What carries the data. It overrides `TUTTI_TRANSPORT`.
  std::string transport{};
  /// A label that makes ranks with different labels act as different hosts. It overrides `TUTTI_HOST`.
  std::string host{};
  /// A label that the hosts of one pod share. It overrides `TUTTI_POD`.
  std::string pod{};
  /// What error messages call this rank, beside its number and pid. It overrides `TUTTI_NICKNAME`.
  std::string nickname{};
};

/// The blocks of a buffer in an uneven collective.
/// @ingroup calls_cpp
struct Blocks {
  /// The number of elements in each rank's block.
  std::span<const std::size_t> counts{};
  /// The first element of each rank's block. If this is empty, the blocks are packed in rank order.
  std::span<const std::size_t> offsets{};
};

/// The axes of a dense array, which may lie in memory in any order.
/// @ingroup calls_cpp
using Axes = std::span<const tutti_axis>;

/// The calls of a communicator. On a Communicator they block and return nothing. On the result of on() they
/// are enqueued and return a Request.
///
/// Counts and types follow from the buffers. Sizes or types that do not fit the call are refused. Pass `{}`
/// for a buffer that this rank does not need.
/// @ingroup calls_cpp
template <bool kAsync>
class Calls {
 public:
  /// Borrows a C handle, and for asynchronous calls a stream.
  explicit Calls(tutti_comm* comm, tutti_stream* stream = nullptr) : comm_(comm), stream_(stream) {}

  /// Returns this rank's number.
  int rank() const { return tutti_comm_rank(comm_); }
  /// Returns the number of ranks.
  int size() const { return tutti_comm_size(comm_); }
  /// Returns this rank's position among the ranks on this host.
  int local_rank() const { return tutti_comm_local_rank(comm_); }
  /// Returns the number of ranks on this host.
  int local_size() const { return tutti_comm_local_size(comm_); }
  /// Returns the C handle, without passing on its ownership.
  tutti_comm* get() const { return comm_; }

  /// Returns the same calls in their asynchronous form, which enqueues them on `stream`.
  Calls<true> on(const Stream& stream) const { return Calls<true>(comm_, stream.get()); }

  /// Returns the number in `other` of a rank of this communicator, or #TUTTI_NO_RANK.
  int translate_rank(int rank, const Calls<false>& other) const {
    check(tutti_comm_translate_rank(comm_, rank, other.get(), &rank));
    return rank;
  }

  /// Combines all ranks' `in`, and writes the result to every rank's `out`. See tutti_all_reduce().
  auto all_reduce(Input in, Output out, tutti_op op = TUTTI_SUM) const {
    expect(out, in.count, in.type);
    return issue<tutti_all_reduce, tutti_all_reduce_async>(in.data, out.data, in.count, type_of(in), op);
  }
  /// Combines all ranks' `data` in place.
  auto all_reduce(Output data, tutti_op op = TUTTI_SUM) const { return all_reduce(data, data, op); }

  /// Combines all ranks' `in`, and writes the result to the root's `out`. See tutti_reduce().
  auto reduce(Input in, Output out, tutti_op op, int root) const {
    if (rank() == root) expect(out, in.count, in.type);
    return issue<tutti_reduce, tutti_reduce_async>(in.data, out.data, in.count, type_of(in), op, root);
  }

  /// Copies the root's `in` to every rank's `out`. See tutti_broadcast().
  auto broadcast(Input in, Output out, int root) const {
    if (rank() == root) expect(in, out.count, out.type);
    return issue<tutti_broadcast, tutti_broadcast_async>(in.data, out.data, out.count, type_of(out), root);
  }
  /// Copies the root's `data` to the `data` of all other ranks.
  auto broadcast(Output data, int root) const { return broadcast(data, data, root); }

  /// Combines all ranks' `in`, and writes block r of the result to the `out` of rank r. See
  /// tutti_reduce_scatter().
  auto reduce_scatter(Input in, Output out, tutti_op op = TUTTI_SUM) const {
    expect(in, out.count * ranks(), out.type);
    return issue<tutti_reduce_scatter, tutti_reduce_scatter_async>(in.data, out.data, out.count, type_of(out),
                                                                   op);
  }

  /// Copies the `in` of rank r to block r of every rank's `out`. See tutti_all_gather().
  auto all_gather(Input in, Output out) const {
    expect(out, in.count * ranks(), in.type);
    return issue<tutti_all_gather, tutti_all_gather_async>(in.data, out.data, in.count, type_of(in));
  }

  /// Copies the `in` of rank r to block r of the root's `out`. See tutti_gather().
  auto gather(Input in, Output out, int root) const {
    if (rank() == root) expect(out, in.count * ranks(), in.type);
    return issue<tutti_gather, tutti_gather_async>(in.data, out.data, in.count, type_of(in), root);
  }

  /// Copies block r of the root's `in` to the `out` of rank r. See tutti_scatter().
  auto scatter(Input in, Output out, int root) const {
    if (rank() == root) expect(in, out.count * ranks(), out.type);
    return issue<tutti_scatter, tutti_scatter_async>(in.data, out.data, out.count, type_of(out), root);
  }

  /// Sends block r of `in` to rank r, and receives block r of `out` from it. See tutti_all_to_all().
  auto all_to_all(Input in, Output out) const {
    if (in.count % ranks() != 0) refuse("the input's size is no multiple of the number of ranks");
    expect(out, in.count, in.type);
    return issue<tutti_all_to_all, tutti_all_to_all_async>(in.data, out.data, in.count / ranks(),
                                                           type_of(in));
  }

  /// Completes when every rank has called it.
  auto barrier() const { return issue<tutti_barrier, tutti_barrier_async>(); }

  /// A reduce-scatter in which `blocks` divides `in`. See tutti_reduce_scatter_v().
  auto reduce_scatter_v(Input in, Blocks blocks, Output out, tutti_op op = TUTTI_SUM) const {
    expect(in, blocks, out.type);
    expect(out, blocks.counts[own()], out.type);
    return issue<tutti_reduce_scatter_v, tutti_reduce_scatter_v_async>(
        in.data, blocks.counts.data(), offsets(blocks), out.data, type_of(out), op);
  }

  /// An all-gather in which `blocks` divides `out`. See tutti_all_gather_v().
  auto all_gather_v(Input in, Output out, Blocks blocks) const {
    expect(out, blocks, in.type);
    expect(in, blocks.counts[own()], in.type);
    return issue<tutti_all_gather_v, tutti_all_gather_v_async>(in.data, out.data, blocks.counts.data(),
                                                               offsets(blocks), type_of(in));
  }

  /// A gather in which the root's `blocks` divides `out`. See tutti_gather_v().
  auto gather_v(Input in, Output out, Blocks blocks, int root) const {
    if (rank() == root) expect(out, blocks, in.type);
    return issue<tutti_gather_v, tutti_gather_v_async>(in.data, in.count, out.data, blocks.counts.data(),
                                                       offsets(blocks), type_of(in), root);
  }

  /// A scatter in which the root's `blocks` divides `in`. See tutti_scatter_v().
  auto scatter_v(Input in, Blocks blocks, Output out, int root) const {
    if (rank() == root) expect(in, blocks, out.type);
    return issue<tutti_scatter_v, tutti_scatter_v_async>(in.data, blocks.counts.data(), offsets(blocks),
                                                         out.data, out.count, type_of(out), root);
  }

  /// An all-to-all in which each rank gives the blocks that it sends and receives. See tutti_all_to_all_v().
  auto all_to_all_v(Input in, Blocks in_blocks, Output out, Blocks out_blocks) const {
    expect(in, in_blocks, in.type);
    expect(out, out_blocks, in.type);
    return issue<tutti_all_to_all_v, tutti_all_to_all_v_async>(
        in.data, in_blocks.counts.data(), offsets(in_blocks), out.data, out_blocks.counts.data(),
        offsets(out_blocks), type_of(in));
  }

  /// An all-to-all in which all ranks know the counts of all pairs. See tutti_all_to_all_matrix().
  auto all_to_all_matrix(Input in, Output out, std::span<const std::size_t> matrix) const {
    if (matrix.size() != ranks() * ranks()) refuse("the matrix needs one count for each pair of ranks");
    std::size_t received = 0;
    for (std::size_t peer = 0; peer < ranks(); ++peer) received += matrix[peer * ranks() + own()];
    expect(in, {matrix.subspan(own() * ranks(), ranks())}, in.type);
    expect({out.data, std::min(out.count, received), out.type}, received, in.type);
    return issue<tutti_all_to_all_matrix, tutti_all_to_all_matrix_async>(in.data, out.data, matrix.data(),
                                                                         type_of(in));
  }

  /// An all-reduce in place on an array with the given axes. See tutti_all_reduce_permuted().
  auto all_reduce_permuted(Output data, Axes axes, tutti_op op = TUTTI_SUM) const {
    return issue<tutti_all_reduce_permuted, tutti_all_reduce_permuted_async>(
        data.data, axes.data(), count_axes(data, axes), type_of(data), op);
  }
  /// A reduce in place on an array with the given axes. See tutti_reduce_permuted().
  auto reduce_permuted(Output data, Axes axes, tutti_op op, int root) const {
    return issue<tutti_reduce_permuted, tutti_reduce_permuted_async>(
        data.data, axes.data(), count_axes(data, axes), type_of(data), op, root);
  }
  /// A broadcast in place on an array with the given axes. See tutti_broadcast_permuted().
  auto broadcast_permuted(Output data, Axes axes, int root) const {
    return issue<tutti_broadcast_permuted, tutti_broadcast_permuted_async>(
        data.data, axes.data(), count_axes(data, axes), type_of(data), root);
  }

  /// Sends `in` to `peer`. See tutti_send().
  auto send(Input in, int peer, int tag = 0) const {
    return issue<tutti_send, tutti_send_async>(in.data, in.count, type_of(in), peer, tag);
  }

  /// Receives a message from `peer`, which may be #TUTTI_ANY_SOURCE. See tutti_recv().
  auto recv(Output out, int peer, int tag = 0, int* sender = nullptr) const {
    return issue<tutti_recv, tutti_recv_async>(out.data, out.count, type_of(out), peer, tag, sender);
  }

  /// Writes `in` to the peer's window, `offset` elements from its start. See tutti_put().
  auto put(Input in, int peer, tutti_window* window, std::size_t offset = 0) const {
    return issue<tutti_put, tutti_put_async>(in.data, in.count, type_of(in), peer, window, offset);
  }
  /// Reads `out` from the peer's window, `offset` elements from its start. See tutti_get().
  auto get(Output out, int peer, tutti_window* window, std::size_t offset = 0) const {
    return issue<tutti_get, tutti_get_async>(out.data, out.count, type_of(out), peer, window, offset);
  }
  /// Writes `in` to the peer's window, and then sends signal `number`. See tutti_put_signal().
  auto put_signal(Input in, int peer, tutti_window* window, std::size_t offset = 0, int number = 0) const {
    return issue<tutti_put_signal, tutti_put_signal_async>(in.data, in.count, type_of(in), peer, window,
                                                           offset, number);
  }
  /// Sends signal `number` to `peer`. See tutti_signal().
  auto signal(int peer, int number = 0) const {
    return issue<tutti_signal, tutti_signal_async>(peer, number);
  }
  /// Waits until `peer` has sent signal `number` another `count` times. See tutti_wait_signal().
  auto wait_signal(int peer, int number = 0, std::size_t count = 1) const {
    return issue<tutti_wait_signal, tutti_wait_signal_async>(peer, number, count);
  }

 protected:
  friend class PremulSum;

  /// Null once the communicator is destroyed or moved from.
  tutti_comm* comm_;
  /// Set by the Communicator that destroys the handle. Null if there is none.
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

  // It also checks that they span the buffer.
  static int count_axes(Input buffer, Axes axes) {
    std::size_t elements = 1;
    for (const tutti_axis& axis : axes) elements *= axis.length;
    expect(buffer, elements, buffer.type);
    return static_cast<int>(std::min<std::size_t>(axes.size(), INT_MAX));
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

/// Lets a `std::stop_token` end the waits of this thread, including the wait for a communicator's start-up.
/// See tutti_set_interrupt_check().
/// @ingroup communicators_cpp
template <class StopToken>
class Interruptible {
 public:
  /// Makes `token` this thread's interrupt check, in place of any earlier check.
  explicit Interruptible(StopToken token) : token_(std::move(token)) {
    tutti_set_interrupt_check(
        [](void* stop) { return static_cast<StopToken*>(stop)->stop_requested() ? 1 : 0; }, &token_);
  }
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  /// Removes this thread's interrupt check.
  ~Interruptible() { tutti_set_interrupt_check(nullptr, nullptr); }

 private:
  StopToken token_;
};

/// An operator that multiplies this rank's input by a scalar, and then sums over the ranks. It may outlive
/// its Communicator. If it was made for a named group, it must not outlive Communicator::destroy_group().
/// @ingroup calls_cpp
class PremulSum {
 public:
  /// Makes the operator for elements of the scalar's type.
  template <Element T>
  PremulSum(const Calls<false>& comm, T scalar) : PremulSum(comm, Input(&scalar, 1, TypeOf<T>::value)) {}
  /// Makes the operator from the first element of `scalar`, for elements of that type.
  PremulSum(const Calls<false>& comm, Input scalar) : comm_(comm) {
    check(
        tutti_op_create_premul_sum(comm.get(), &op_, scalar.count == 0 ? nullptr : scalar.data, scalar.type));
  }
  /// Makes the operator for elements of `type`, without rounding the scalar to that type. See
  /// tutti_op_create_premul_sum_double().
  PremulSum(const Calls<false>& comm, double scalar, tutti_type type) : comm_(comm) {
    check(tutti_op_create_premul_sum_double(comm.get(), &op_, scalar, type));
  }
  PremulSum(const PremulSum&) = delete;
  PremulSum& operator=(const PremulSum&) = delete;
  /// Frees the operator. A call that was already issued with it is not affected.
  ~PremulSum() {
    if (!comm_.is_destroyed_ || !*comm_.is_destroyed_) tutti_op_destroy(comm_.get(), op_);
  }

  /// Lets you pass this object as the operator of a reduction.
  operator tutti_op() const { return op_; }

 private:
  Calls<false> comm_;
  tutti_op op_ = TUTTI_SUM;
};

/// One rank of a communicator. It can be moved but not copied.
/// @ingroup communicators_cpp
class Communicator : public Calls<false> {
 public:
  /// Takes ownership of a C handle.
  explicit Communicator(tutti_comm* comm) : Calls(comm) {
    is_destroyed_ = std::make_shared<std::atomic<bool>>(false);
  }
  /// Joins as rank `rank` of `size`, and returns when all ranks have joined. See tutti_comm_create().
  Communicator(const Id& id, int rank, int size, const Options& options = {}) : Communicator(nullptr) {
    const tutti_options plain = to_c(options);
    check(tutti_comm_create(&comm_, &id, rank, size, &plain));
  }
  /// Takes over the handle of `other`.
  Communicator(Communicator&& other) noexcept
      : Calls(std::exchange(other.comm_, nullptr)), borrowed_(other.borrowed_) {
    is_destroyed_.swap(other.is_destroyed_);
  }
  /// Leaves the current communicator, and takes over the handle of `other`.
  Communicator& operator=(Communicator&& other) noexcept {
    Communicator taken(std::move(other));
    std::swap(comm_, taken.comm_);
    std::swap(borrowed_, taken.borrowed_);
    is_destroyed_.swap(taken.is_destroyed_);
    return *this;
  }
  /// Leaves the communicator, unless this object only borrows a named group. See destroy().
  ~Communicator() {
    if (!borrowed_) tutti_comm_destroy(release());
  }

  /// Joins the job that the launcher has started. See tutti_comm_from_env().
  static Communicator from_env(const Options& options = {}) {
    const tutti_options plain = to_c(options);
    return Communicator(detail::create(tutti_comm_from_env, &plain));
  }

  /// Joins through your own key-value store. See tutti_comm_from_store().
  static Communicator from_store(const tutti_store& store, const std::string& key, int rank, int size,
                                 const Options& options = {}) {
    const tutti_options plain = to_c(options);
    return Communicator(detail::create(tutti_comm_from_store, &store, key.c_str(), rank, size, &plain));
  }

  /// Makes all ranks of a new communicator in this process. See tutti_comm_create_all().
  static std::vector<Communicator> create_all(int size, const Options& options = {}) {
    const tutti_options plain = to_c(options);
    std::vector<tutti_comm*> handles(static_cast<std::size_t>(std::clamp(size, 1, TUTTI_MAX_RANKS)));
    std::vector<Communicator> all;
    all.reserve(handles.size());
    check(tutti_comm_create_all(handles.data(), size, &plain));
    for (tutti_comm* handle : handles) all.emplace_back(handle);
    return all;
  }

  /// Divides the ranks by color. The result is empty for #TUTTI_NO_COLOR. See tutti_comm_split().
  std::optional<Communicator> split(int color, int key = 0, const Options& options = {}) const {
    const tutti_options plain = to_c(options);
    tutti_comm* child = nullptr;
    check(tutti_comm_split(comm_, &child, color, key, &plain));
    if (child == nullptr) return std::nullopt;
    return Communicator(child);
  }

  /// Makes a communicator of `members`, and only they call it. See tutti_comm_subset().
  Communicator subset(std::span<const int> members, int tag = 0, const Options& options = {}) const {
    const tutti_options plain = to_c(options);
    tutti_comm* child = nullptr;
    check(tutti_comm_subset(comm_, &child, members.data(), count_of(members), tag, &plain));
    return Communicator(child);
  }

  /// Makes a named group of `members`, and borrows it as group() does. See tutti_named_group_create().
  Communicator create_group(const std::string& name, std::span<const int> members,
                            const Options& options = {}) const {
    const tutti_options plain = to_c(options);
    check(tutti_named_group_create(comm_, nullptr, name.c_str(), members.data(), count_of(members), &plain));
    return group(name);
  }
  /// Borrows a named group, which lasts until destroy_group() or the end of this communicator.
  Communicator group(const std::string& name) const {
    Communicator found(nullptr);
    found.borrowed_ = true;
    found.is_destroyed_ = is_destroyed_;
    check(tutti_named_group_find(comm_, &found.comm_, name.c_str()));
    return found;
  }
  /// Frees a named group. Objects that borrow it must not be used afterwards.
  void destroy_group(const std::string& name) const { check(tutti_named_group_destroy(comm_, name.c_str())); }

  /// Returns the ranks that are known to have died, left or caused a timeout. See tutti_comm_failed_ranks().
  std::vector<int> failed_ranks() const {
    std::vector<int> failed(static_cast<std::size_t>(std::max(size(), 1)));
    int count = 0;
    check(tutti_comm_failed_ranks(comm_, failed.data(), &count));
    failed.resize(static_cast<std::size_t>(count));
    return failed;
  }
  /// Makes a communicator without the excluded ranks. See tutti_comm_shrink().
  Communicator shrink(std::span<const int> excluded, const Options& options = {}) const {
    const tutti_options plain = to_c(options);
    tutti_comm* child = nullptr;
    check(tutti_comm_shrink(comm_, &child, excluded.data(), count_of(excluded), &plain));
    return Communicator(child);
  }
  /// Makes a larger communicator. One rank passes the id with which the newcomers join. See
  /// tutti_comm_grow().
  Communicator grow(int new_size, const std::optional<Id>& id = {}, const Options& options = {}) const {
    const tutti_options plain = to_c(options);
    tutti_comm* child = nullptr;
    check(tutti_comm_grow(comm_, &child, id ? &*id : nullptr, new_size, &plain));
    return Communicator(child);
  }

  /// Makes this rank's current and later calls fail. Any thread may call it. See tutti_comm_abort().
  void abort() const { check(tutti_comm_abort(comm_)); }
  /// Returns the status with which the communicator has failed, or #TUTTI_OK. See tutti_comm_status().
  tutti_status status() const { return tutti_comm_status(comm_); }
  /// Replaces the timeout. See tutti_comm_set_timeout().
  void set_timeout(double seconds) const { check(tutti_comm_set_timeout(comm_, seconds)); }
  /// Names the communicator in error messages and in `tutti status`. See tutti_comm_set_name().
  void set_name(const std::string& name, const std::string& description = {}) const {
    check(tutti_comm_set_name(comm_, name.c_str(), description.c_str()));
  }
  /// Chooses the vocabulary of error messages. See tutti_comm_set_words().
  void set_words(tutti_words words) const { check(tutti_comm_set_words(comm_, words)); }
  /// Says which ranks hold up the current collective. The result is empty if no collective is under way.
  std::string blame() const {
    std::array<char, 2048> text{};
    check(tutti_comm_blame(comm_, text.data(), text.size()));
    return text.data();
  }
  /// Returns, for each rank, the lowest rank on the same host.
  std::vector<int> hosts() const {
    std::vector<int> lowest(static_cast<std::size_t>(std::max(size(), 1)));
    check(tutti_comm_hosts(comm_, lowest.data()));
    return lowest;
  }
  /// Leaves the communicator, and throws any error of this rank's last calls. The destructor can only print
  /// such an error and report it to the launcher. See tutti_comm_destroy().
  void destroy() { check(tutti_comm_destroy(release())); }

  /// Registers shareable memory as a window. All ranks call it. `window` is set when the call has run, which
  /// inside a group is at the group's end. No destructor ends a window, because that needs all ranks. It
  /// lasts until deregister_window() or the end of the communicator.
  void register_window(Output memory, tutti_window*& window) const {
    check(tutti_window_register(comm_, &window, memory.data, memory.count * tutti_type_size(memory.type)));
  }
  /// Ends a window. All ranks call it. See tutti_window_deregister().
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
