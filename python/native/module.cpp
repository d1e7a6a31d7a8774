#include "bindings.hpp"
#include "exit_status.hpp"

namespace tutti::python {
namespace {

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const std::string message(without_function(error.what()));
    const nb::object kind =
        nb::module_::import_("tutticcl._errors").attr("class_of")(int{error.status()}, int{error.cause()});
    // A long message may be cut in the middle of a character.
    const nb::object text = nb::steal(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "replace"));
    if (text.is_valid()) PyErr_SetObject(kind.ptr(), text.ptr());
  }
}

}  // namespace
}  // namespace tutti::python

NB_MODULE(_core, module) {
  using namespace tutti::python;
  // Daemon threads and other libraries may hold objects to the end.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_error);
  module.def("version", tutti_version);
  module.def("named_type", [](const std::string& name, int base) {
    tutti_type type = TUTTI_U8;
    tutti::check(tutti_type_named(&type, name.c_str(), static_cast<tutti_type>(base)));
    return static_cast<int>(type);
  });
  module.def("is_interrupting_a_wait", is_interrupting_a_wait);
  module.def("fail_at_exit", fail_at_exit);
  module.def("has_failed_process", has_failed_process);
  bind_memory(module);
  bind_dlpack_capsules(module);
  bind_dlpack_reader(module);
  bind_call_log(module);
  bind_streams(module);
  bind_calls(module, bind_communicators(module));
  bind_torch_calls(module);
  bind_experts(module);
  bind_group_table(module);
  bind_xla(module);
}
