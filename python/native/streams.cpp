#include <future>

#include "bindings.hpp"

namespace tutti::python {
namespace {

// Holds back the later work of a stream until it is ended or dropped. The stream's thread never needs the
// GIL.
class Pause {
 public:
  explicit Pause(const Queue& queue) {
    queue.stream.callback([end = end_->get_future().share()] { end.wait(); });
  }
  void end() { end_.reset(); }

 private:
  std::optional<std::promise<void>> end_{std::in_place};
};

}  // namespace

void bind_streams(nb::module_& module) {
  nb::class_<Pause>(module, "Pause").def("end", &Pause::end);
  nb::class_<Queue>(module, "Stream")
      .def("pause", [](const Queue& queue) { return Pause(queue); })
      .def("mark",
           [](const Queue& queue) {
             Event event;
             queue.stream.record(event);
             return event;
           })
      .def("__init__",
           [](Queue* self, bool ordered) {
             new (self) Queue{ordered ? Stream() : Stream::unordered(), false};
           })
      .def_static("cuda", [](int device, std::uintptr_t handle) {
        return Queue{Stream::cuda(device, reinterpret_cast<void*>(handle)), true};  // NOLINT(*-int-to-ptr)
      });

  nb::class_<Request>(module, "Request")
      .def("test", &Request::test)
      .def("wait_for", [](const Request& request, double seconds) {
        return result_unlocked([&] { return request.wait_for(std::chrono::duration<double>(seconds)); },
                               Interrupted::goes_on);
      });
  nb::class_<Event>(module, "Mark").def("test", &Event::test).def("wait", [](const Event& event) {
    wait_unlocked([&] { event.wait(); }, Interrupted::goes_on);
  });

  module.def("current_cuda_device", [] {
    int device = 0;
    check(tutti_cuda_current_device(&device));
    return device;
  });

  module.def("group_begin", [] { check(tutti_group_begin()); });
  module.def("group_use_stream", [](std::optional<const Queue*> queue) {
    check(tutti_group_use_stream(queue ? (*queue)->stream.get() : nullptr));
  });
  module.def("group_cancel", [] { check(tutti_group_cancel()); });
  module.def("group_end", [] { wait_unlocked([] { check(tutti_group_end()); }); });
}

}  // namespace tutti::python
