// Reads the arguments of one call of a torch group's method, as long as they are of the plainest kind. After
// the first that is not, it reads no more, and what it has returned means nothing.
#pragma once

#include "dlpack_reader.hpp"

namespace tutti::python {

// What is the same for all calls of a group.
struct TorchVocabulary {
  const DlpackReader& reader;
  nb::type_object tensor_class;
  nb::set option_classes;
  // Our name for each of torch's operators, by its hash.
  nb::dict operators;
  int ranks;

  nb::str options_keyword = interned("opts");
  nb::str is_async = interned("asyncOp");
  nb::str timeout = interned("timeout");
  nb::str days = interned("days");
  nb::str reduce_op = interned("reduceOp");
  nb::str root = interned("rootRank");
  nb::str root_tensor = interned("rootTensor");
  nb::str operators_of_element = interned("operators");
};

inline Buffer no_buffer() { return {Output(nullptr, 0, TUTTI_U8), nb::none(), nb::none()}; }

struct Given {
  // The group's, for its Works. No native object keeps it, since the collector would not see the cycle.
  nb::handle context;
  nb::handle name;
  const nb::tuple& positional;
  const nb::dict& named;
};

class TorchArguments {
 public:
  // The method takes `count` arguments, and then its options if it has any.
  TorchArguments(const TorchVocabulary& vocabulary, const Given& given, std::size_t count, bool has_options);

  bool is_plain() const { return is_plain_; }
  // Returns whether it is still plain.
  bool require(bool condition) { return is_plain_ = is_plain_ && condition; }
  nb::handle context() const { return given_.context; }
  nb::handle name() const { return given_.name; }
  // Only if it is plain so far.
  bool is_async() const;

  // A tensor, or a list of one. A result is among the call's outputs, written or not.
  Buffer tensor(std::size_t index, Access access, bool is_result, Order order = Order::row_major);
  // A list with a tensor for each rank, or a list of one such list. They stay where they are, as blocks of a
  // buffer that spans them all.
  Buffer blocks(std::size_t index, Access access);
  // Cuts a tensor into the rows that argument `index` lists, or into equal parts if it lists none.
  void split(Buffer& buffer, std::size_t index);
  // Stands for a list that only the root has.
  Buffer nothing_like(const Buffer& buffer, std::size_t index);
  void require_one_type(const Buffer& first, const Buffer& second);

  nb::object op(const Buffer& buffer);
  int root();
  // Of the options that name one of the root's tensors too.
  int root_of_only_tensor();
  // From 0 to below `end`.
  int number(std::size_t index, int end);
  bool is_none(std::size_t index) const { return is_plain_ && at(index).is_none(); }
  const nb::list& results() const { return results_; }

 private:
  nb::handle at(std::size_t index) const { return given_.positional[index]; }
  Buffer read(nb::handle array, Access access, Order order);
  int number_in(nb::handle value, int end);

  const TorchVocabulary& vocabulary_;
  const Given& given_;
  nb::object options_;
  nb::list results_;
  bool is_plain_ = true;
};

}  // namespace tutti::python
