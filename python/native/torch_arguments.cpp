#include "torch_arguments.hpp"

#include <algorithm>
#include <climits>

namespace tutti::python {
namespace {

bool is_list_of(nb::handle value, std::size_t length) {
  return PyList_CheckExact(value.ptr()) && nb::len(value) == length;
}

nb::object first_of(nb::handle list) { return nb::borrow<nb::list>(list)[0]; }

}  // namespace

TorchArguments::TorchArguments(const TorchVocabulary& vocabulary, const Given& given, std::size_t count,
                               bool has_options)
    : vocabulary_(vocabulary), given_(given) {
  const auto& [context, name, positional, named] = given;
  if (!require(positional.size() >= count &&
               positional.size() + named.size() == count + (has_options ? 1 : 0)) ||
      !has_options)
    return;
  options_ = named.empty() ? nb::borrow(at(count)) : named.get(vocabulary.options_keyword, nb::none());
  // A call has no timeout of its own if that is negative.
  if (require(vocabulary.option_classes.contains(options_.type())))
    require(nb::cast<int>(options_.attr(vocabulary.timeout).attr(vocabulary.days)) < 0);
}

// Older versions of torch do not say, and wait at once.
bool TorchArguments::is_async() const {
  return !options_ || !nb::getattr(options_, vocabulary_.is_async, Py_True).is(Py_False);
}

Buffer TorchArguments::read(nb::handle array, Access access, Order order) {
  const DlpackReader& reader = vocabulary_.reader;
  if (!require(array.type().is(vocabulary_.tensor_class)) ||
      !require(access != Access::read || !reader.requires_grad(array)))
    return no_buffer();
  std::optional<Buffer> buffer = reader.read(array, access, order);
  require(buffer.has_value());
  return buffer ? std::move(*buffer) : no_buffer();
}

Buffer TorchArguments::tensor(std::size_t index, Access access, bool is_result, Order order) {
  if (!is_plain_) return no_buffer();
  const nb::object array = is_list_of(at(index), 1) ? first_of(at(index)) : nb::borrow(at(index));
  if (is_result) results_.append(array);
  return read(array, access, order);
}

Buffer TorchArguments::blocks(std::size_t index, Access access) {
  if (!is_plain_) return no_buffer();
  const bool is_nested = is_list_of(at(index), 1) && PyList_CheckExact(first_of(at(index)).ptr());
  const nb::object arrays = is_nested ? first_of(at(index)) : nb::borrow(at(index));
  if (!require(is_list_of(arrays, vocabulary_.ranks))) return no_buffer();
  std::vector<Buffer> parts;
  for (const nb::handle array : nb::borrow<nb::list>(arrays)) {
    parts.push_back(read(array, access, Order::row_major));
    require_one_type(parts.front(), parts.back());
    if (access != Access::read) results_.append(array);
  }
  if (!is_plain_) return no_buffer();

  const auto address_of = [](const Buffer& part) {
    return reinterpret_cast<std::uintptr_t>(part.memory.data);
  };
  const Buffer& lowest = *std::ranges::min_element(parts, {}, address_of);
  const std::size_t element = tutti_type_size(lowest.memory.type);
  Buffer whole{lowest.memory, lowest.element, nb::list()};
  for (const Buffer& part : parts) {
    const std::size_t distance = address_of(part) - address_of(lowest);
    require(distance % element == 0);
    whole.counts.push_back(part.memory.count);
    whole.offsets.push_back(distance / element);
    whole.memory.count = std::max(whole.memory.count, distance / element + part.memory.count);
    nb::borrow<nb::list>(whole.owner).append(part.owner);
  }
  return whole;
}

void TorchArguments::split(Buffer& buffer, std::size_t index) {
  if (!is_plain_) return;
  const std::size_t rows = vocabulary_.reader.rows_of(buffer.owner);
  const auto ranks = static_cast<std::size_t>(vocabulary_.ranks);
  if (at(index).is_none() || is_list_of(at(index), 0)) {
    require(rows % ranks == 0);
    return buffer.counts.assign(ranks, buffer.memory.count / ranks);
  }
  if (!require(rows != 0 && is_list_of(at(index), ranks))) return;
  std::size_t total = 0;
  for (const nb::handle count : nb::borrow<nb::list>(at(index))) {
    const std::size_t its_rows = number_in(count, INT_MAX);
    total += its_rows;
    buffer.counts.push_back(its_rows * (buffer.memory.count / rows));
  }
  require(total == rows);
}

Buffer TorchArguments::nothing_like(const Buffer& buffer, std::size_t index) {
  if (is_plain_) require(is_list_of(at(index), 0));
  return {Output(nullptr, 0, buffer.memory.type), buffer.element, nb::none()};
}

void TorchArguments::require_one_type(const Buffer& first, const Buffer& second) {
  require(first.element.is(second.element));
}

nb::object TorchArguments::op(const Buffer& buffer) {
  if (!is_plain_) return nb::none();
  const nb::object given = nb::getattr(options_, vocabulary_.reduce_op, nb::none());
  const nb::object name = vocabulary_.operators.get(nb::int_(nb::hash(given)), nb::none());
  nb::object code =
      nb::borrow<nb::dict>(buffer.element.attr(vocabulary_.operators_of_element)).get(name, nb::none());
  require(!code.is_none());
  return code;
}

int TorchArguments::number_in(nb::handle value, int end) {
  int number = 0;
  return require(nb::try_cast(value, number, false) && number >= 0 && number < end) ? number : 0;
}

int TorchArguments::root() {
  return is_plain_ ? number_in(nb::getattr(options_, vocabulary_.root, nb::none()), vocabulary_.ranks) : 0;
}

int TorchArguments::root_of_only_tensor() {
  if (is_plain_) number_in(nb::getattr(options_, vocabulary_.root_tensor, nb::none()), 1);
  return root();
}

int TorchArguments::number(std::size_t index, int end) { return is_plain_ ? number_in(at(index), end) : 0; }

}  // namespace tutti::python
