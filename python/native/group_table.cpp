#include "bindings.hpp"

namespace tutti::python {
namespace {

struct GroupInfo {
  int rank;
  int local_rank;
  int local_ranks;
  std::vector<int> members;
};

// The named groups of the launcher's job. An attachment is a reference to a Python object.
class GroupTable {
 public:
  GroupTable() {
    tutti_job job{};
    job.size = sizeof job;
    check(tutti_job_from_env(&job));
    ranks_ = job.ranks;
    table_.reset(detail::create(tutti_group_table_create, &job));
  }
  GroupTable(const GroupTable&) = delete;
  GroupTable& operator=(const GroupTable&) = delete;
  ~GroupTable() {
    int count = 0;
    tutti_group_table_list(table_.get(), nullptr, 0, &count);
    std::vector<void*> attachments(count);
    tutti_group_table_list(table_.get(), attachments.data(), count, &count);
    for (void* const each : attachments) nb::handle(static_cast<PyObject*>(each)).dec_ref();
  }

  void declare(const std::string& name, const std::vector<int>& ranks) {
    check(
        tutti_group_table_declare(table_.get(), name.c_str(), ranks.data(), static_cast<int>(ranks.size())));
  }

  void remove(const std::string& name) {
    const nb::handle old = borrowed_attachment(name);
    check(tutti_group_table_remove(table_.get(), name.c_str()));
    old.dec_ref();
  }

  GroupInfo describe(const std::optional<std::string>& name, const std::vector<int>& hosts) const {
    if (!hosts.empty() && std::ssize(hosts) != ranks_)
      throw Error(TUTTI_INVALID_ARGUMENT,
                  "the job that was joined is not the one in which the groups were made");
    tutti_job group{};
    group.size = sizeof group;
    std::vector<int> members(ranks_);
    check(tutti_group_table_describe(table_.get(), name ? name->c_str() : nullptr,
                                     hosts.empty() ? nullptr : hosts.data(), &group, members.data()));
    members.resize(group.ranks);
    return {group.rank, group.local_rank, group.local_ranks, std::move(members)};
  }

  void attach(const std::string& name, nb::object attachment) {
    const nb::handle old = borrowed_attachment(name);
    check(tutti_group_table_attach(table_.get(), name.c_str(), attachment.release().ptr()));
    old.dec_ref();
  }

  nb::object attachment(const std::string& name) const {
    const nb::handle found = borrowed_attachment(name);
    return found.is_valid() ? nb::borrow(found) : nb::none();
  }

 private:
  nb::handle borrowed_attachment(const std::string& name) const {
    void* found = nullptr;
    check(tutti_group_table_attachment(table_.get(), name.c_str(), &found));
    return static_cast<PyObject*>(found);
  }

  detail::Handle<tutti_group_table, tutti_group_table_destroy> table_;
  int ranks_ = 0;
};

}  // namespace

void bind_group_table(nb::module_& module) {
  nb::class_<GroupInfo>(module, "GroupInfo")
      .def_ro("rank", &GroupInfo::rank)
      .def_ro("local_rank", &GroupInfo::local_rank)
      .def_ro("local_ranks", &GroupInfo::local_ranks)
      .def_ro("members", &GroupInfo::members);
  nb::class_<GroupTable>(module, "GroupTable")
      .def(nb::init<>())
      .def("declare", &GroupTable::declare)
      .def("remove", &GroupTable::remove)
      .def("describe", &GroupTable::describe, nb::arg().none(), nb::arg())
      .def("attach", &GroupTable::attach)
      .def("attachment", &GroupTable::attachment);
}

}  // namespace tutti::python
