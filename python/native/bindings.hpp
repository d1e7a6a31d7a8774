// The extension knows addresses and counts. The package's Python code gets them from arrays.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <optional>
#include <string_view>
#include <tutti/tutti.hpp>
#include <vector>

#include "waiting.hpp"

namespace tutti::python {

namespace nb = nanobind;

struct Buffer {
  Blocks blocks() const { return {counts, offsets}; }
  bool is_even() const { return counts.empty(); }
  bool is_permuted() const { return !axes.empty(); }
  // Returns false if the array has gaps or overlaps. `size` is that of an element, in the unit of the
  // strides.
  bool permute(std::span<const std::int64_t> shape, std::span<const std::int64_t> strides, std::int64_t size,
               std::size_t lanes);

  Output memory;
  // These four are for the Python code.
  nb::object element;
  nb::object owner;
  nb::object write_back = nb::none();
  nb::object fill = nb::none();

  std::vector<std::size_t> counts{};
  std::vector<std::size_t> offsets{};
  // Only for a call that works in place, and has a permuted form.
  std::vector<tutti_axis> axes{};
  // Of a tensor that a DlpackReader has just read. It lasts until Python code runs.
  std::span<const std::int64_t> shape{};
};

struct Queue {
  Stream stream;
  // A call on a CUDA stream may wait for CUDA, and the first collective waits for the peers.
  bool may_wait;
};

class Watchdog;

// A call shares the communicator, so that another thread or a signal handler may close it meanwhile.
class Handle {
 public:
  explicit Handle(Communicator comm);

  std::shared_ptr<const Communicator> share() const {
    if (!comm_) throw Error(TUTTI_INVALID_ARGUMENT, closed_text_);
    return comm_;
  }
  bool is_closed() const { return !comm_; }
  void close();
  // While there is a watchdog, that decides.
  void abort() const;
  // It does nothing once the communicator is closed.
  void set_name(const nb::bytes& name, const nb::bytes& description) const;
  void use_torch_words();

  void start_watchdog(bool ends_process, std::string rank, std::string note);
  // `queue` is a Queue for a CUDA stream.
  void hold_on_failure(nb::handle queue) const;
  // Refuses a stream that has calls or a failure, which the watchdog must still see.
  bool stop_watching(nb::handle queue) const;
  // The streams may be released from now on.
  void stop_watchdog(bool is_exiting);

 private:
  Watchdog* own_watchdog() const;

  std::shared_ptr<Communicator> comm_;
  std::shared_ptr<Watchdog> watchdog_;
  const char* closed_text_ = "the communicator is closed";
};

// The name of a C function means nothing to a Python program.
inline std::string_view without_function(std::string_view message) {
  const std::size_t colon = message.find(": ");
  return message.starts_with("tutti_") && colon != std::string_view::npos ? message.substr(colon + 2)
                                                                          : message;
}

void bind_call_log(nb::module_& module);
void bind_memory(nb::module_& module);
void bind_dlpack_capsules(nb::module_& module);
void bind_dlpack_reader(nb::module_& module);
void bind_experts(nb::module_& module);
void bind_group_table(nb::module_& module);
void bind_streams(nb::module_& module);
void bind_torch_calls(nb::module_& module);
void bind_xla(nb::module_& module);
nb::class_<Handle> bind_communicators(nb::module_& module);
void bind_calls(nb::module_& module, nb::class_<Handle> handle);

}  // namespace tutti::python
