#include "bindings.hpp"

namespace tutti::python {

void bind_streams(nb::module_& module) {
  nb::class_<Stream>(module, "Stream").def("__init__", [](Stream* self, bool ordered) {
    new (self) Stream(ordered ? Stream() : Stream::unordered());
  });

  nb::class_<Request>(module, "Request")
      .def("test", &Request::test)
      .def("wait_for", [](const Request& request, double seconds) {
        bool done = false;
        wait_unlocked([&] { done = request.wait_for(std::chrono::duration<double>(seconds)); });
        return done;
      });

  module.def("group_begin", [] { check(tutti_group_begin()); });
  module.def("group_cancel", [] { check(tutti_group_cancel()); });
  module.def("group_end", [] { wait_unlocked([] { check(tutti_group_end()); }); });
}

}  // namespace tutti::python
