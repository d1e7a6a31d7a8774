#include <algorithm>
#include <cstring>
#include <exception>

#include "bindings.hpp"
#include "exit_status.hpp"
#include "watchdog.hpp"

namespace tutti::python {
namespace {

template <class Make>
Handle join(Make make) {
  return Handle(result_unlocked(make));
}

nb::bytes bytes_of(const void* data, std::size_t size) {
  return nb::bytes(static_cast<const char*>(data), size);
}

void copy_id(nb::handle source, void* target) {
  nb::bytes bytes;
  if (!nb::try_cast(source, bytes) || bytes.size() != sizeof(Id))
    throw Error(TUTTI_INVALID_ARGUMENT, "an id is the 128 bytes that tutticcl.create_id() returns");
  std::memcpy(target, bytes.c_str(), sizeof(Id));
}

// A store's own exception is more telling than the status that it causes.
class Store {
 public:
  Store(nb::callable set, nb::callable get) : set_(std::move(set)), get_(std::move(get)) {}

  Handle join(const std::string& key, int rank, int size, const Options& options) {
    const tutti_store store{sizeof(tutti_store), this, set, get};
    try {
      return python::join([&] { return Communicator::from_store(store, key, rank, size, options); });
    } catch (const Error&) {
      if (failure_) std::rethrow_exception(failure_);
      throw;
    }
  }

 private:
  template <class Call>
  static int call_python(void* context, Call call) {
    Store& store = *static_cast<Store*>(context);
    const nb::gil_scoped_acquire locked;
    try {
      call(store);
      return 0;
    } catch (...) {
      store.failure_ = std::current_exception();
      return 1;
    }
  }

  static int set(void* context, const char* key, const void* value, std::size_t bytes) {
    return call_python(context, [&](Store& store) { store.set_(key, bytes_of(value, bytes)); });
  }

  static int get(void* context, const char* key, void* value, std::size_t /*bytes*/, int* found) {
    return call_python(context, [&](Store& store) {
      const nb::object stored = store.get_(key);
      *found = stored.is_none() ? 0 : 1;
      if (*found != 0) copy_id(stored, value);
    });
  }

  nb::callable set_;
  nb::callable get_;
  std::exception_ptr failure_;
};

void bind_joining(nb::module_& module) {
  nb::class_<Options>(module, "Options")
      .def(nb::init<double, std::size_t, std::string, std::string, std::string, std::string, std::string>());

  module.def("create_id", [] {
    const Id id = create_id();
    return bytes_of(&id, sizeof id);
  });
  module.def("from_env",
             [](const Options& options) { return join([&] { return Communicator::from_env(options); }); });
  module.def("from_id", [](nb::handle bytes, int rank, int size, const Options& options) {
    Id id{};
    copy_id(bytes, &id);
    return join([&] { return Communicator(id, rank, size, options); });
  });
  module.def("from_store", [](nb::callable set, nb::callable get, const std::string& key, int rank, int size,
                              const Options& options) {
    return Store(std::move(set), std::move(get)).join(key, rank, size, options);
  });
  module.def("create_all", [](int size, const Options& options) {
    std::vector<Communicator> all = result_unlocked([&] { return Communicator::create_all(size, options); });
    nb::list handles;
    for (Communicator& comm : all) handles.append(Handle(std::move(comm)));
    return handles;
  });
}

std::optional<Handle> split(const Handle& parent, int color, int key, const Options& options) {
  const auto comm = parent.share();
  std::optional<Communicator> child = result_unlocked([&] { return comm->split(color, key, options); });
  if (!child) return std::nullopt;
  return Handle(std::move(*child));
}

Handle subset(const Handle& parent, const std::vector<int>& ranks, int tag, const Options& options) {
  const auto comm = parent.share();
  return join([&] { return comm->subset(ranks, tag, options); });
}

std::vector<int> failed_ranks(const Handle& handle) {
  const auto comm = handle.share();
  return result_unlocked([&] { return comm->failed_ranks(); });
}

Handle shrink(const Handle& parent, const std::vector<int>& excluded, const Options& options) {
  const auto comm = parent.share();
  return join([&] { return comm->shrink(excluded, options); });
}

Handle grow(const Handle& parent, int size, const std::optional<nb::object>& bytes, const Options& options) {
  const auto comm = parent.share();
  std::optional<Id> id;
  if (bytes) copy_id(*bytes, &id.emplace());
  return join([&] { return comm->grow(size, id, options); });
}

std::string blame(const Handle& handle) {
  const auto comm = handle.share();
  return result_unlocked([&] { return comm->blame(); });
}

// For a communicator that was dropped, and not closed. The library has printed its error.
void destroy_unclosed(Communicator* dropped) {
  const std::unique_ptr<Communicator> comm(dropped);
  try {
    comm->destroy();
  } catch (const Error& error) {
    if (error.status() != TUTTI_INVALID_ARGUMENT) fail_at_exit();
  }
}

}  // namespace

Handle::Handle(Communicator comm) : comm_(new Communicator(std::move(comm)), destroy_unclosed) {}

void Handle::close() {
  const std::shared_ptr<Communicator> comm = std::exchange(comm_, nullptr);
  if (!comm) return;
  if (comm.use_count() > 1 || is_interrupting_a_wait())
    comm->abort();
  else
    wait_unlocked([&] { comm->destroy(); });
}

void Handle::abort() const {
  if (comm_ && (own_watchdog() == nullptr || watchdog_->allows_abort())) comm_->abort();
}

void Handle::set_name(const nb::bytes& name, const nb::bytes& description) const {
  // It fails only in a forked child, which must leave its parent's name alone.
  if (comm_) tutti_comm_set_name(comm_->get(), name.c_str(), description.c_str());
}

void Handle::use_torch_words() {
  share()->set_words(TUTTI_WORDS_TORCH);
  closed_text_ = "the process group is destroyed";
}

void Handle::start_watchdog(bool ends_process, std::string rank, std::string note) {
  const auto free_own = [](const Watchdog* unused) {
    if (!unused->is_inherited()) delete unused;
  };
  watchdog_ = {new Watchdog(ends_process, std::move(rank), std::move(note)), free_own};
}

void Handle::hold_on_failure(nb::handle queue) const {
  if (own_watchdog() == nullptr) return;
  const Stream& stream = nb::cast<const Queue&>(queue).stream;
  stream.hold_on_failure();
  watchdog_->watch(stream, nb::borrow(queue));
}

bool Handle::stop_watching(nb::handle queue) const {
  const Stream& stream = nb::cast<const Queue&>(queue).stream;
  try {
    if (!stream.test()) return false;
  } catch (const Error&) {
    return false;
  }
  if (own_watchdog() != nullptr) watchdog_->forget(stream, queue);
  return true;
}

void Handle::stop_watchdog(bool is_exiting) {
  if (comm_ && own_watchdog() != nullptr) watchdog_->prepare_for_release(*comm_, is_exiting);
  watchdog_.reset();
}

Watchdog* Handle::own_watchdog() const {
  return watchdog_ && !watchdog_->is_inherited() ? watchdog_.get() : nullptr;
}

nb::class_<Handle> bind_communicators(nb::module_& module) {
  bind_joining(module);
  return nb::class_<Handle>(module, "Handle")
      .def("rank", [](const Handle& self) { return self.share()->rank(); })
      .def("hosts", [](const Handle& self) { return self.share()->hosts(); })
      .def("split", split)
      .def("subset", subset)
      .def("failed_ranks", failed_ranks)
      .def("shrink", shrink)
      .def("grow", grow, nb::arg(), nb::arg().none(), nb::arg())
      .def("translate_rank",
           [](const Handle& self, int rank, const Handle& other) {
             return self.share()->translate_rank(rank, *other.share());
           })
      .def("set_timeout", [](const Handle& self, double seconds) { self.share()->set_timeout(seconds); })
      .def("set_name", &Handle::set_name)
      .def("use_torch_words", &Handle::use_torch_words)
      .def("check", [](const Handle& self) { check(self.share()->status()); })
      .def("blame", blame)
      .def("abort", &Handle::abort)
      .def("start_watchdog", &Handle::start_watchdog)
      .def("hold_on_failure", &Handle::hold_on_failure)
      .def("stop_watching", &Handle::stop_watching)
      .def("stop_watchdog", &Handle::stop_watchdog)
      .def("is_closed", &Handle::is_closed)
      .def("close", &Handle::close);
}

}  // namespace tutti::python
