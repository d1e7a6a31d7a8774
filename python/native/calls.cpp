#include "calls.hpp"

#include <cstdint>

namespace tutti::python {
namespace {

template <class Call>
Issued issue(const Handle& handle, MaybeStream stream, Call call) {
  const auto comm = handle.share();
  Issued request;
  const auto enqueue = [&] { request = call(comm->on((*stream)->stream)); };
  if (stream && !(*stream)->may_wait)
    enqueue();
  else
    wait_unlocked([&] { stream ? enqueue() : call(static_cast<const Calls<false>&>(*comm)); });
  return request;
}

template <class Call>
Issued issue(const Handle& handle, MaybeStream stream, nb::handle op, Call call) {
  const auto with = [&](tutti_op chosen) {
    return issue(handle, stream, [&](const auto& calls) { return call(calls, chosen); });
  };
  if (int constant = 0; nb::try_cast(op, constant, false)) return with(static_cast<tutti_op>(constant));
  const auto comm = handle.share();
  if (nb::isinstance<Buffer>(op)) return with(PremulSum(*comm, nb::cast<const Buffer&>(op).memory));
  return with(PremulSum(*comm, nb::cast<double>(op[0]), static_cast<tutti_type>(nb::cast<int>(op[1]))));
}

}  // namespace

Issued all_reduce(const Handle& handle, MaybeStream stream, const Buffer& in, const Buffer& out,
                  nb::handle op) {
  return issue(handle, stream, op, [&](const auto& calls, tutti_op how) {
    return in.is_permuted() ? calls.all_reduce_permuted(in.memory, in.axes, how)
                            : calls.all_reduce(in.memory, out.memory, how);
  });
}

Issued reduce(const Handle& handle, MaybeStream stream, const Buffer& in, const Buffer& out, nb::handle op,
              int root) {
  return issue(handle, stream, op, [&](const auto& calls, tutti_op how) {
    return in.is_permuted() ? calls.reduce_permuted(in.memory, in.axes, how, root)
                            : calls.reduce(in.memory, out.memory, how, root);
  });
}

Issued broadcast(const Handle& handle, MaybeStream stream, const Buffer& in, const Buffer& out, int root) {
  return issue(handle, stream, [&](const auto& calls) {
    return in.is_permuted() ? calls.broadcast_permuted(in.memory, in.axes, root)
                            : calls.broadcast(in.memory, out.memory, root);
  });
}

Issued reduce_scatter(const Handle& handle, MaybeStream stream, const Buffer& in, const Buffer& out,
                      nb::handle op) {
  return issue(handle, stream, op, [&](const auto& calls, tutti_op how) {
    return in.is_even() ? calls.reduce_scatter(in.memory, out.memory, how)
                        : calls.reduce_scatter_v(in.memory, in.blocks(), out.memory, how);
  });
}

Issued all_gather(const Handle& handle, MaybeStream stream, const Buffer& in, const Buffer& out) {
  return issue(handle, stream, [&](const auto& calls) {
    return out.is_even() ? calls.all_gather(in.memory, out.memory)
                         : calls.all_gather_v(in.memory, out.memory, out.blocks());
  });
}

// Only the root knows whether its blocks are even, so these two always take the uneven form.
Issued gather(const Handle& handle, MaybeStream stream, const Buffer& in, const Buffer& out, int root) {
  return issue(handle, stream,
               [&](const auto& calls) { return calls.gather_v(in.memory, out.memory, out.blocks(), root); });
}

Issued scatter(const Handle& handle, MaybeStream stream, const Buffer& in, const Buffer& out, int root) {
  return issue(handle, stream,
               [&](const auto& calls) { return calls.scatter_v(in.memory, in.blocks(), out.memory, root); });
}

Issued all_to_all(const Handle& handle, MaybeStream stream, const Buffer& in, const Buffer& out) {
  return issue(handle, stream, [&](const auto& calls) {
    return in.is_even() ? calls.all_to_all(in.memory, out.memory)
                        : calls.all_to_all_v(in.memory, in.blocks(), out.memory, out.blocks());
  });
}

Issued barrier(const Handle& handle, MaybeStream stream) {
  return issue(handle, stream, [](const auto& calls) { return calls.barrier(); });
}

Issued send(const Handle& handle, MaybeStream stream, const Buffer& in, int peer, int tag) {
  return issue(handle, stream, [&](const auto& calls) { return calls.send(in.memory, peer, tag); });
}

Issued receive(const Handle& handle, MaybeStream stream, const Buffer& out, int peer, int tag,
               Receipt& receipt) {
  return issue(handle, stream,
               [&](const auto& calls) { return calls.recv(out.memory, peer, tag, &receipt.sender); });
}

namespace {

Issued all_to_all_matrix(const Handle& handle, MaybeStream stream, const Buffer& in, const Buffer& out,
                         const std::vector<std::size_t>& matrix) {
  return issue(handle, stream,
               [&](const auto& calls) { return calls.all_to_all_matrix(in.memory, out.memory, matrix); });
}

Issued put(const Handle& handle, MaybeStream stream, const Buffer& in, int peer, const Receipt& target,
           std::size_t offset, std::optional<int> signal) {
  return issue(handle, stream, [&](const auto& calls) {
    return signal ? calls.put_signal(in.memory, peer, target.window, offset, *signal)
                  : calls.put(in.memory, peer, target.window, offset);
  });
}

Issued get(const Handle& handle, MaybeStream stream, const Buffer& out, int peer, const Receipt& source,
           std::size_t offset) {
  return issue(handle, stream,
               [&](const auto& calls) { return calls.get(out.memory, peer, source.window, offset); });
}

Issued send_signal(const Handle& handle, MaybeStream stream, int peer, int signal) {
  return issue(handle, stream, [&](const auto& calls) { return calls.signal(peer, signal); });
}

Issued wait_signal(const Handle& handle, MaybeStream stream, int peer, int signal, std::size_t count) {
  return issue(handle, stream, [&](const auto& calls) { return calls.wait_signal(peer, signal, count); });
}

void register_window(const Handle& handle, MaybeStream /*never*/, const Buffer& buffer, Receipt& receipt) {
  const auto comm = handle.share();
  wait_unlocked([&] { comm->register_window(buffer.memory, receipt.window); });
}

void deregister_window(const Handle& handle, MaybeStream /*never*/, const Receipt& receipt) {
  const auto comm = handle.share();
  wait_unlocked([&] { comm->deregister_window(receipt.window); });
}

}  // namespace

void bind_calls(nb::module_& module, nb::class_<Handle> handle) {
  nb::class_<Receipt>(module, "Receipt").def(nb::init<>()).def_ro("sender", &Receipt::sender);
  handle.def("all_reduce", all_reduce)
      .def("reduce", reduce)
      .def("broadcast", broadcast)
      .def("reduce_scatter", reduce_scatter)
      .def("all_gather", all_gather)
      .def("gather", gather)
      .def("scatter", scatter)
      .def("all_to_all", all_to_all)
      .def("all_to_all_matrix", all_to_all_matrix)
      .def("barrier", barrier)
      .def("send", send)
      .def("recv", receive)
      .def("put", put)
      .def("get", get)
      .def("signal", send_signal)
      .def("wait_signal", wait_signal)
      .def("register_window", register_window)
      .def("deregister_window", deregister_window);
}

}  // namespace tutti::python
