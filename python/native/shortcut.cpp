// torch's blocking all-reduce of one plain tensor, on a group with nothing else to do. A sharded model calls
// it for every layer, and the package's Python code would take ten times as long as a short collective.
#include "dlpack_reader.hpp"

namespace tutti::python {
namespace {

class AllReduceShortcut {
 public:
  // `operators` names torch's by their hash. `obstacles` are containers that must all be empty.
  AllReduceShortcut(const Handle& handle, const DlpackReader& reader, nb::type_object tensor_class,
                    nb::dict operators, nb::tuple obstacles)
      : handle_(handle),
        reader_(reader),
        tensor_class_(std::move(tensor_class)),
        operators_(std::move(operators)),
        obstacles_(std::move(obstacles)) {}

  // Does nothing, and returns false, for any call that is not of the plainest kind.
  bool attempt(nb::handle tensors, nb::handle options) const {
    if (!nb::isinstance<nb::list>(tensors) || nb::len(tensors) != 1 || !options.attr(is_async_).is(Py_False))
      return false;
    for (const nb::handle obstacle : obstacles_)
      if (nb::len(obstacle) != 0) return false;
    const nb::object tensor = nb::borrow<nb::list>(tensors)[0];
    if (!tensor.type().is(tensor_class_) || nb::cast<int>(options.attr(timeout_).attr(days_)) >= 0)
      return false;
    const auto buffer = reader_.read(tensor, Access::update);
    if (!buffer) return false;
    const nb::object name = operators_.get(nb::int_(nb::hash(options.attr(operator_))), nb::none());
    const nb::object op =
        nb::borrow<nb::dict>(buffer->element.attr(operators_of_element_)).get(name, nb::none());
    if (op.is_none()) return false;

    const auto comm = handle_.share();
    const auto how = static_cast<tutti_op>(nb::cast<int>(op));
    wait_unlocked([&] { comm->all_reduce(buffer->memory, how); });
    return true;
  }

 private:
  const Handle& handle_;
  const DlpackReader& reader_;
  nb::type_object tensor_class_;
  nb::dict operators_;
  nb::tuple obstacles_;
  nb::str is_async_ = interned("asyncOp");
  nb::str timeout_ = interned("timeout");
  nb::str days_ = interned("days");
  nb::str operator_ = interned("reduceOp");
  nb::str operators_of_element_ = interned("operators");
};

}  // namespace

void bind_shortcut(nb::module_& module) {
  nb::class_<AllReduceShortcut>(module, "AllReduceShortcut")
      .def(nb::init<const Handle&, const DlpackReader&, nb::type_object, nb::dict, nb::tuple>(),
           nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>())
      .def("attempt", &AllReduceShortcut::attempt);
}

}  // namespace tutti::python
