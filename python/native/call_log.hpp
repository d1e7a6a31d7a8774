// The latest collectives of torch's groups. torch's own flight recorder can be written only through the
// dispatcher, which costs more than a short call. So they are kept here, and join its dumps.
#pragma once

#include "dlpack_reader.hpp"

namespace tutti::python {

// All its methods need the interpreter's lock.
class CallLog {
 public:
  // Without a reader there are no `Buffer`s to log.
  CallLog(std::size_t capacity, nb::type_object tensor_class, const DlpackReader* reader)
      : capacity_(capacity), tensor_class_(std::move(tensor_class)), reader_(reader) {}

  // `inputs` and `outputs` are None, a tensor, or lists of them. Returns what `end` needs.
  std::uint64_t begin(nb::handle group, std::uint64_t number, nb::handle name, nb::handle inputs,
                      nb::handle outputs);
  // The same for plain tensors, whose types it gives as `Element`s. It asks torch far less. A call in
  // place has no outputs.
  std::uint64_t begin(nb::handle group, std::uint64_t number, nb::handle name, const Buffer& in,
                      const Buffer& out);
  // The outcome None says that the call was not made after all.
  void end(std::uint64_t id, nb::handle outcome);
  // How many calls have been overwritten, and a tuple for each of the others, from the oldest.
  nb::tuple read() const;

 private:
  struct Tensors {
    void add(nb::handle type, std::span<const std::int64_t> shape);

    std::vector<nb::object> types;
    // For each the number of its axes, and then their lengths.
    std::vector<std::int64_t> shapes;
  };
  struct Entry {
    std::uint64_t id = 0;
    std::uint64_t number = 0;
    std::int64_t nanoseconds = 0;
    unsigned long thread = 0;
    nb::object group;
    nb::object name;
    // Empty until `end`.
    nb::object outcome;
    std::size_t inputs = 0;
    // Inputs first.
    Tensors tensors;
  };

  Entry& next_entry(nb::handle group, std::uint64_t number, nb::handle name);
  void add_tensors(Tensors& list, nb::handle tensors) const;
  void add_buffer(Tensors& list, const Buffer& buffer) const;

  std::size_t capacity_;
  nb::type_object tensor_class_;
  const DlpackReader* reader_;
  std::vector<Entry> entries_;
  std::uint64_t begun_ = 0;
  std::uint64_t cancelled_ = 0;
  // Where the next entry goes.
  std::size_t place_ = 0;
  nb::str dtype_ = interned("dtype");
  nb::str shape_ = interned("shape");
  nb::str is_nested_ = interned("is_nested");
};

// One group's part of the log.
class GroupLog {
 public:
  GroupLog(CallLog& log, nb::object group) : log_(log), group_(std::move(group)) {}

  // A `GroupRecord`.
  nb::handle group() const { return group_; }

  // In the order in which the library gets the calls, which is the same on all ranks.
  template <class Arguments>
  std::uint64_t begin(nb::handle name, const Arguments& inputs, const Arguments& outputs) {
    return log_.begin(group_, ++issued_, name, inputs, outputs);
  }
  void end(std::uint64_t id, nb::handle outcome) {
    if (outcome.is_none()) --issued_;
    log_.end(id, outcome);
  }

  // In the order of the program, in which a call may be ahead of those that callbacks make.
  std::uint64_t calls() const { return calls_; }
  void count_call() { ++calls_; }

 private:
  CallLog& log_;
  nb::object group_;
  std::uint64_t issued_ = 0;
  std::uint64_t calls_ = 0;
};

}  // namespace tutti::python
