#include "api/submission.hpp"
#include "rma/one_sided_call.hpp"

using namespace tutti::api;
using namespace tutti::core;

namespace {

using Kind = OneSidedArguments::Kind;

OneSidedArguments transfer(Kind kind, const void* data, size_t count, tutti_type type, int peer,
                           tutti_window* window, size_t offset, int signal = 0) {
  return {kind, peer, signal, count, data, type, reinterpret_cast<const Window*>(window), offset};
}

tutti_status reach(tutti_comm* comm, const OneSidedArguments& arguments,
                   const char* function = __builtin_FUNCTION()) {
  return guard([&] { run_or_group<OneSidedCall>(comm, arguments); }, function);
}

tutti_status reach_async(tutti_comm* comm, const OneSidedArguments& arguments, tutti_stream* stream,
                         tutti_request** request, const char* function = __builtin_FUNCTION()) {
  return guard([&] { enqueue<OneSidedCall>(comm, arguments, stream, request); }, function);
}

}  // namespace

tutti_status tutti_put(tutti_comm* comm, const void* in, size_t count, tutti_type type, int peer,
                       tutti_window* window, size_t offset) {
  return reach(comm, transfer(Kind::put, in, count, type, peer, window, offset));
}

tutti_status tutti_put_async(tutti_comm* comm, const void* in, size_t count, tutti_type type, int peer,
                             tutti_window* window, size_t offset, tutti_stream* stream,
                             tutti_request** request) {
  return reach_async(comm, transfer(Kind::put, in, count, type, peer, window, offset), stream, request);
}

tutti_status tutti_get(tutti_comm* comm, void* out, size_t count, tutti_type type, int peer,
                       tutti_window* window, size_t offset) {
  return reach(comm, transfer(Kind::get, out, count, type, peer, window, offset));
}

tutti_status tutti_get_async(tutti_comm* comm, void* out, size_t count, tutti_type type, int peer,
                             tutti_window* window, size_t offset, tutti_stream* stream,
                             tutti_request** request) {
  return reach_async(comm, transfer(Kind::get, out, count, type, peer, window, offset), stream, request);
}

tutti_status tutti_put_signal(tutti_comm* comm, const void* in, size_t count, tutti_type type, int peer,
                              tutti_window* window, size_t offset, int signal) {
  return reach(comm, transfer(Kind::put_signal, in, count, type, peer, window, offset, signal));
}

tutti_status tutti_put_signal_async(tutti_comm* comm, const void* in, size_t count, tutti_type type, int peer,
                                    tutti_window* window, size_t offset, int signal, tutti_stream* stream,
                                    tutti_request** request) {
  return reach_async(comm, transfer(Kind::put_signal, in, count, type, peer, window, offset, signal), stream,
                     request);
}

tutti_status tutti_signal(tutti_comm* comm, int peer, int signal) {
  return reach(comm, {Kind::signal, peer, signal});
}

tutti_status tutti_signal_async(tutti_comm* comm, int peer, int signal, tutti_stream* stream,
                                tutti_request** request) {
  return reach_async(comm, {Kind::signal, peer, signal}, stream, request);
}

tutti_status tutti_wait_signal(tutti_comm* comm, int peer, int signal, size_t count) {
  return reach(comm, {Kind::wait_signal, peer, signal, count});
}

tutti_status tutti_wait_signal_async(tutti_comm* comm, int peer, int signal, size_t count,
                                     tutti_stream* stream, tutti_request** request) {
  return reach_async(comm, {Kind::wait_signal, peer, signal, count}, stream, request);
}
