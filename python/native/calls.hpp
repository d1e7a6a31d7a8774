// Each call takes a stream first. Without one it blocks, and otherwise it returns a request.
#pragma once

#include "bindings.hpp"

namespace tutti::python {

using MaybeStream = std::optional<Queue*>;
using Issued = std::optional<Request>;

// A place for what a call reports, since in a group or on a stream it does so later.
struct Receipt {
  int sender = TUTTI_ANY_SOURCE;
  tutti_window* window = nullptr;
};

// `op` is a constant, or the scalar of a pre-multiplied sum: one element, or a float and the call's type.
Issued all_reduce(const Handle& handle, MaybeStream stream, const Buffer& in, const Buffer& out,
                  nb::handle op);
Issued reduce(const Handle& handle, MaybeStream stream, const Buffer& in, const Buffer& out, nb::handle op,
              int root);
Issued broadcast(const Handle& handle, MaybeStream stream, const Buffer& in, const Buffer& out, int root);
Issued reduce_scatter(const Handle& handle, MaybeStream stream, const Buffer& in, const Buffer& out,
                      nb::handle op);
Issued all_gather(const Handle& handle, MaybeStream stream, const Buffer& in, const Buffer& out);
Issued gather(const Handle& handle, MaybeStream stream, const Buffer& in, const Buffer& out, int root);
Issued scatter(const Handle& handle, MaybeStream stream, const Buffer& in, const Buffer& out, int root);
Issued all_to_all(const Handle& handle, MaybeStream stream, const Buffer& in, const Buffer& out);
Issued barrier(const Handle& handle, MaybeStream stream);
Issued send(const Handle& handle, MaybeStream stream, const Buffer& in, int peer, int tag);
Issued receive(const Handle& handle, MaybeStream stream, const Buffer& out, int peer, int tag,
               Receipt& receipt);

}  // namespace tutti::python
