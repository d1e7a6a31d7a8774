#include "../bindings.hpp"

#include "job.hpp"
#include "members.hpp"
#include "outcome.hpp"

namespace tutti::python {

void bind_xla(nb::module_& module) {
  module.def("xla_is_loaded", xla::is_loaded);
  module.def("xla_watch_members", xla::watch_members);
  module.def("xla_watch_for_interrupts", xla::watch_for_interrupts);
  module.def("xla_has_any_call_failed", xla::has_any_call_failed);
  module.def("xla_stop_waiting", xla::stop_waiting);
  module.def("xla_start_job",
             [](const Handle& lifeline, const std::vector<int>& devices, bool knows_members) {
               const auto comm = lifeline.share();
               wait_unlocked([&] { xla::start_job(comm, devices, knows_members); });
             });
  module.def("xla_leave_job", [] { wait_unlocked(xla::leave_job); });
}

}  // namespace tutti::python
