// The calls of a torch group on plain tensors. The package's Python code would take ten times as long as a
// short collective. Each method takes the arguments of one of the group's, and returns a Work. For a call
// that is not plain, or that the library refuses, it does nothing and returns None. The Python code then
// makes the very same call of the library, so the ranks need not agree on which way they take.
#include <algorithm>
#include <climits>
#include <numeric>

#include "call_log.hpp"
#include "calls.hpp"
#include "torch_arguments.hpp"

namespace tutti::python {
namespace {

// Of all buffers of a call that the library starts on its caller's thread.
constexpr std::size_t kShortBytes = std::size_t{128} << 10;

// Keeping a call that is under way costs about this much in Python, and only a rank that is ahead of its
// peers has to wait for them. So a short call waits this long for its end, unless that has lately been in
// vain.
class Patience {
 public:
  double seconds() const { return calls_without_ == 0 ? kSeconds : 0; }
  void note(bool has_ended) {
    if (calls_without_ > 0) {
      --calls_without_;
      return;
    }
    calls_without_ = has_ended ? 0 : next_pause_;
    next_pause_ = has_ended ? 0 : std::min(2 * next_pause_ + 1, kLongestPause);
  }

 private:
  static constexpr double kSeconds = 50e-6;
  static constexpr int kLongestPause = 63;

  int calls_without_ = 0;
  int next_pause_ = 0;
};

// The collectives of a group, or its messages.
struct Lane {
  // A CallQueue, and its calls that are under way.
  nb::object queue;
  nb::object pending = queue.attr("pending");
  // Containers that must all be empty.
  nb::tuple obstacles;
  Patience patience{};
};

class TorchCalls {
 public:
  // `works` has FINISHED, Finished and adopt.
  TorchCalls(const Handle& handle, TorchVocabulary vocabulary, Lane collectives, Lane messages, GroupLog& log,
             nb::handle names, nb::handle works)
      : handle_(handle),
        vocabulary_(std::move(vocabulary)),
        rank_(handle.share()->rank()),
        collectives_(std::move(collectives)),
        messages_(std::move(messages)),
        log_(log),
        profiler_(names.attr("profiler")),
        is_profiling_(names.attr("PROFILER_FLAG")),
        registers_works_(names.attr("wait_tensor_covers_eager_calls")),
        finished_(works.attr("FINISHED")),
        make_finished_(works.attr("Finished")),
        adopt_(works.attr("adopt")) {}

  nb::object all_reduce(const Given& given) {
    TorchArguments call = collective(given, 1);
    const Buffer data = call.tensor(0, Access::update, true, Order::any);
    const nb::object op = call.op(data);
    return issue(call, data, data,
                 [&](MaybeStream stream) { return python::all_reduce(handle_, stream, data, data, op); });
  }

  nb::object reduce(const Given& given) {
    TorchArguments call = collective(given, 1);
    const int root = call.root_of_only_tensor();
    const Buffer data = call.tensor(0, root == rank_ ? Access::update : Access::read, true, Order::any);
    const nb::object op = call.op(data);
    return issue(call, data, data,
                 [&](MaybeStream stream) { return python::reduce(handle_, stream, data, data, op, root); });
  }

  nb::object broadcast(const Given& given) {
    TorchArguments call = collective(given, 1);
    const int root = call.root_of_only_tensor();
    const Buffer data = call.tensor(0, root == rank_ ? Access::read : Access::write, true, Order::any);
    return issue(call, data, data,
                 [&](MaybeStream stream) { return python::broadcast(handle_, stream, data, data, root); });
  }

  template <bool kIntoList>
  nb::object all_gather(const Given& given) {
    TorchArguments call = collective(given, 2);
    const Buffer in = call.tensor(1, Access::read, false);
    const Buffer out = kIntoList ? call.blocks(0, Access::write) : call.tensor(0, Access::write, true);
    return issue(call, in, out,
                 [&](MaybeStream stream) { return python::all_gather(handle_, stream, in, out); });
  }

  template <bool kFromList>
  nb::object reduce_scatter(const Given& given) {
    TorchArguments call = collective(given, 2);
    const Buffer in = kFromList ? call.blocks(1, Access::read) : call.tensor(1, Access::read, false);
    const Buffer out = call.tensor(0, Access::write, true);
    const nb::object op = call.op(in);
    return issue(call, in, out,
                 [&](MaybeStream stream) { return python::reduce_scatter(handle_, stream, in, out, op); });
  }

  nb::object gather(const Given& given) {
    TorchArguments call = collective(given, 2);
    const int root = call.root();
    const Buffer in = call.tensor(1, Access::read, false);
    const Buffer out = root == rank_ ? call.blocks(0, Access::write) : call.nothing_like(in, 0);
    return issue(call, in, out,
                 [&](MaybeStream stream) { return python::gather(handle_, stream, in, out, root); });
  }

  nb::object scatter(const Given& given) {
    TorchArguments call = collective(given, 2);
    const int root = call.root();
    const Buffer out = call.tensor(0, Access::write, true);
    const Buffer in = root == rank_ ? call.blocks(1, Access::read) : call.nothing_like(out, 1);
    return issue(call, in, out,
                 [&](MaybeStream stream) { return python::scatter(handle_, stream, in, out, root); });
  }

  template <bool kOfLists>
  nb::object all_to_all(const Given& given) {
    TorchArguments call = collective(given, kOfLists ? 2 : 4);
    Buffer in = kOfLists ? call.blocks(1, Access::read) : call.tensor(1, Access::read, false);
    Buffer out = kOfLists ? call.blocks(0, Access::write) : call.tensor(0, Access::write, true);
    if (!kOfLists) {
      call.split(out, 2);
      call.split(in, 3);
    }
    return issue(call, in, out,
                 [&](MaybeStream stream) { return python::all_to_all(handle_, stream, in, out); });
  }

  nb::object barrier(const Given& given) {
    TorchArguments call = collective(given, 0);
    const Buffer nothing = no_buffer();
    return issue(call, nothing, nothing,
                 [&](MaybeStream stream) { return python::barrier(handle_, stream); });
  }

  nb::object send(const Given& given) {
    TorchArguments call = arguments(messages_, given, 3);
    const Buffer in = call.tensor(0, Access::read, true);
    const int peer = call.number(1, vocabulary_.ranks);
    const int tag = call.number(2, INT_MAX);
    return start(
        messages_, call, bytes_of(in), nb::none(),
        [&](MaybeStream stream) { return python::send(handle_, stream, in, peer, tag); },
        [&] { return nb::make_tuple(Buffer(in), peer, tag); });
  }

  nb::object receive(const Given& given) {
    TorchArguments call = arguments(messages_, given, 3);
    const Buffer out = call.tensor(0, Access::write, true);
    const int peer = call.is_none(1) ? TUTTI_ANY_SOURCE : call.number(1, vocabulary_.ranks);
    const int tag = call.number(2, INT_MAX);
    const nb::object receipt = nb::cast(Receipt());
    return start(
        messages_, call, bytes_of(out), receipt,
        [&](MaybeStream stream) {
          return python::receive(handle_, stream, out, peer, tag, nb::cast<Receipt&>(receipt));
        },
        [&] { return nb::make_tuple(Buffer(out), peer, tag, receipt); });
  }

 private:
  static std::size_t bytes_of(const Buffer& buffer) {
    const std::size_t count =
        buffer.is_even() ? buffer.memory.count : std::reduce(buffer.counts.begin(), buffer.counts.end());
    return count * tutti_type_size(buffer.memory.type);
  }

  TorchArguments arguments(const Lane& lane, const Given& given, std::size_t count) const {
    TorchArguments call(vocabulary_, given, count, &lane == &collectives_);
    for (const nb::handle obstacle : lane.obstacles) call.require(nb::len(obstacle) == 0);
    call.require(!profiler_.attr(is_profiling_).is(Py_True) && !vocabulary_.reader.is_observed() &&
                 !registers_works_().is(Py_True) && !is_interrupting_a_wait());
    return call;
  }
  TorchArguments collective(const Given& given, std::size_t count) const {
    return arguments(collectives_, given, count);
  }

  // Empty if the library has refused the call.
  template <class Make>
  static std::optional<Issued> attempt(Make make, MaybeStream stream) {
    try {
      return make(stream);
    } catch (const Error& error) {
      if (error.status() == TUTTI_INVALID_ARGUMENT) return std::nullopt;
      throw;
    }
  }

  template <class Make>
  nb::object issue(TorchArguments& call, const Buffer& in, const Buffer& out, Make make) {
    call.require_one_type(in, out);
    if (!call.is_plain()) return nb::none();
    const bool is_async = call.is_async();
    if (!is_async && nb::len(collectives_.pending) != 0) return nb::none();
    return logged(call, in, out, [&]() -> nb::object {
      if (!is_async) return attempt(make, std::nullopt) ? finished_ : nb::none();
      return start(collectives_, call, bytes_of(in) + bytes_of(out), nb::none(), make, [&] {
        return &in == &out ? nb::make_tuple(Buffer(in)) : nb::make_tuple(Buffer(in), Buffer(out));
      });
    });
  }

  template <class Issue>
  nb::object logged(const TorchArguments& call, const Buffer& in, const Buffer& out, Issue issue) {
    const std::uint64_t id = log_.begin(call.name(), in, out);
    nb::object work;
    try {
      work = issue();
    } catch (const std::exception&) {
      log_.end(id, log_.group().attr("failure")());
      throw;
    }
    if (work.is_none()) {
      log_.end(id, work);
      return work;
    }
    log_.end(id, work.type().is(make_finished_) ? nb::borrow(Py_True) : log_.group().attr("follow")(work));
    log_.count_call();
    return work;
  }

  // `describe` gives the arguments that a Request keeps.
  template <class Make, class Describe>
  nb::object start(Lane& lane, const TorchArguments& call, std::size_t bytes, nb::handle receipt, Make make,
                   Describe describe) {
    if (!call.is_plain()) return nb::none();
    if (nb::len(lane.pending) != 0) lane.queue.attr("sweep")();
    // The first call makes the stream.
    const nb::object stream = lane.queue.attr(stream_);
    if (stream.is_none()) return nb::none();
    std::optional<Issued> issued = attempt(make, nb::cast<Queue*>(stream));
    if (!issued || !*issued) return nb::none();
    const bool is_short = bytes <= kShortBytes && (&lane == &messages_ || nb::len(lane.pending) == 0);
    // A collective is counted once it has started.
    const std::uint64_t number = log_.calls() + (&lane == &messages_ ? 0 : 1);
    if (is_short && ends_soon(**issued, lane.patience))
      return make_finished_(call.context(), call.results(), receipt, call.name(), number);
    try {
      return adopt_(call.context(), lane.queue, std::move(**issued), describe(), receipt, call.results(),
                    is_short, call.name(), number);
    } catch (...) {
      // Ctrl-C may have come before the call was noted, and nobody can tell when that one ends.
      describe().release();
      handle_.abort();
      throw;
    }
  }

  // It keeps the interpreter's lock, which could take milliseconds to get back. A failure is left to the
  // Work.
  static bool ends_soon(const Request& request, Patience& patience) {
    int done = 0;
    const bool has_ended =
        tutti_request_wait_for(request.get(), patience.seconds(), &done) == TUTTI_OK && done != 0;
    patience.note(has_ended);
    return has_ended;
  }

  const Handle& handle_;
  TorchVocabulary vocabulary_;
  int rank_;
  Lane collectives_;
  Lane messages_;
  GroupLog& log_;
  nb::object profiler_;
  nb::object is_profiling_;
  nb::object registers_works_;
  nb::object finished_;
  nb::object make_finished_;
  nb::object adopt_;
  nb::str stream_ = interned("_stream");
};

template <nb::object (TorchCalls::*kMethod)(const Given&)>
nb::object method(TorchCalls& calls, nb::handle context, nb::handle name, const nb::tuple& positional,
                  const nb::dict& named) {
  return (calls.*kMethod)({context, name, positional, named});
}

}  // namespace

void bind_torch_calls(nb::module_& module) {
  const auto create = [](TorchCalls* self, const Handle& handle, const DlpackReader& reader,
                         nb::type_object tensor_class, nb::set option_classes, nb::dict operators,
                         const nb::tuple& collectives, const nb::tuple& messages, GroupLog& log,
                         nb::handle names, nb::handle works) {
    const auto lane_of = [](const nb::tuple& parts) {
      return Lane{.queue = parts[0], .obstacles = nb::cast<nb::tuple>(parts[1])};
    };
    new (self) TorchCalls(handle,
                          {reader, std::move(tensor_class), std::move(option_classes), std::move(operators),
                           handle.share()->size()},
                          lane_of(collectives), lane_of(messages), log, names, works);
  };
  nb::class_<TorchCalls>(module, "TorchCalls")
      .def("__init__", create, nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>(), nb::keep_alive<1, 9>())
      .def("all_reduce", method<&TorchCalls::all_reduce>)
      .def("reduce", method<&TorchCalls::reduce>)
      .def("broadcast", method<&TorchCalls::broadcast>)
      .def("all_gather", method<&TorchCalls::all_gather<false>>)
      .def("all_gather_into_list", method<&TorchCalls::all_gather<true>>)
      .def("reduce_scatter", method<&TorchCalls::reduce_scatter<false>>)
      .def("reduce_scatter_from_list", method<&TorchCalls::reduce_scatter<true>>)
      .def("gather", method<&TorchCalls::gather>)
      .def("scatter", method<&TorchCalls::scatter>)
      .def("all_to_all", method<&TorchCalls::all_to_all<false>>)
      .def("all_to_all_of_lists", method<&TorchCalls::all_to_all<true>>)
      .def("barrier", method<&TorchCalls::barrier>)
      .def("send", method<&TorchCalls::send>)
      .def("recv", method<&TorchCalls::receive>);
}

}  // namespace tutti::python
