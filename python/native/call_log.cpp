#include "call_log.hpp"

#include <algorithm>
#include <chrono>

namespace tutti::python {

void CallLog::Tensors::add(nb::handle type, std::span<const std::int64_t> shape) {
  types.push_back(nb::borrow(type));
  shapes.push_back(std::ssize(shape));
  for (const std::int64_t length : shape) shapes.push_back(length);
}

CallLog::Entry& CallLog::next_entry(nb::handle group, std::uint64_t number, nb::handle name) {
  if (place_ == entries_.size()) entries_.emplace_back();
  Entry& entry = entries_[place_];
  if (++place_ == capacity_) place_ = 0;
  entry.id = begun_++;
  entry.number = number;
  entry.nanoseconds = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  entry.thread = PyThread_get_thread_ident();
  if (!entry.group.is(group)) entry.group = nb::borrow(group);
  if (!entry.name.is(name)) entry.name = nb::borrow(name);
  entry.outcome.reset();
  entry.tensors.types.clear();
  entry.tensors.shapes.clear();
  return entry;
}

std::uint64_t CallLog::begin(nb::handle group, std::uint64_t number, nb::handle name, nb::handle inputs,
                             nb::handle outputs) {
  if (capacity_ == 0) return 0;
  // Asking a tensor may run Python code, and so let another thread in.
  Tensors tensors;
  add_tensors(tensors, inputs);
  const std::size_t input_count = tensors.types.size();
  add_tensors(tensors, outputs);
  Entry& entry = next_entry(group, number, name);
  entry.inputs = input_count;
  entry.tensors = std::move(tensors);
  return entry.id;
}

std::uint64_t CallLog::begin(nb::handle group, std::uint64_t number, nb::handle name, const Buffer& in,
                             const Buffer& out) {
  if (capacity_ == 0) return 0;
  Entry& entry = next_entry(group, number, name);
  add_buffer(entry.tensors, in);
  entry.inputs = entry.tensors.types.size();
  if (&out != &in) add_buffer(entry.tensors, out);
  return entry.id;
}

void CallLog::end(std::uint64_t id, nb::handle outcome) {
  if (capacity_ == 0) return;
  if (outcome.is_none()) ++cancelled_;
  if (Entry& entry = entries_[id % capacity_]; entry.id == id) entry.outcome = nb::borrow(outcome);
}

void CallLog::add_tensors(Tensors& list, nb::handle tensors) const {
  if (PyList_Check(tensors.ptr()) || PyTuple_Check(tensors.ptr())) {
    for (const nb::handle each : tensors) add_tensors(list, each);
    return;
  }
  // The call refuses what is not a tensor, and says why.
  if (!nb::isinstance(tensors, tensor_class_)) return;
  // A nested tensor has no shape, and that of a fake one may be symbolic.
  std::vector<std::int64_t> shape;
  if (!tensors.attr(is_nested_).is(Py_True)) nb::try_cast(tensors.attr(shape_), shape, false);
  list.add(tensors.attr(dtype_), shape);
}

void CallLog::add_buffer(Tensors& list, const Buffer& buffer) const {
  if (buffer.owner.is_none()) return;
  if (!PyList_CheckExact(buffer.owner.ptr())) return list.add(buffer.element, buffer.shape);
  for (const nb::handle block : nb::borrow<nb::list>(buffer.owner))
    if (const auto tensor = reader_->describe(block))
      list.add(buffer.element, {tensor->shape, static_cast<std::size_t>(tensor->ndim)});
}

nb::tuple CallLog::read() const {
  // Making Python's objects may run its collector, and so let a call in.
  std::vector<Entry> entries = entries_;
  std::erase_if(entries, [](const Entry& entry) { return !entry.group || entry.outcome.is(Py_None); });
  std::ranges::sort(entries, {}, &Entry::id);
  const std::uint64_t overwritten = begun_ - cancelled_ - entries.size();
  nb::list calls;
  for (const Entry& entry : entries) {
    nb::list inputs;
    nb::list outputs;
    auto next = entry.tensors.shapes.begin();
    for (const nb::object& type : entry.tensors.types) {
      const std::vector<std::int64_t> shape(next + 1, next + 1 + *next);
      next += 1 + *next;
      (inputs.size() < entry.inputs ? inputs : outputs).append(nb::make_tuple(type, shape));
    }
    calls.append(nb::make_tuple(entry.group, entry.number, entry.name, entry.nanoseconds, entry.thread,
                                inputs, outputs, entry.outcome ? entry.outcome : nb::none()));
  }
  return nb::make_tuple(overwritten, calls);
}

void bind_call_log(nb::module_& module) {
  nb::class_<CallLog>(module, "CallLog")
      .def(nb::init<std::size_t, nb::type_object, const DlpackReader*>(), nb::arg(), nb::arg(),
           nb::arg().none(), nb::keep_alive<1, 4>())
      .def("read", &CallLog::read);
  nb::class_<GroupLog>(module, "GroupLog")
      .def(nb::init<CallLog&, nb::object>(), nb::keep_alive<1, 2>())
      .def_prop_ro("calls", &GroupLog::calls)
      .def("count_call", &GroupLog::count_call)
      .def("begin", &GroupLog::begin<nb::handle>, nb::arg(), nb::arg().none(), nb::arg().none())
      .def("end", &GroupLog::end, nb::arg(), nb::arg().none());
}

}  // namespace tutti::python
