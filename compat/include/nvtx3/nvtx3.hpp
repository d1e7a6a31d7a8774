/* Tutti's stand-in for NVTX's C++ interface. It takes the usual arguments and records nothing. */
#pragma once

#include <nvtx3/nvToolsExt.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

namespace nvtx3 {
inline namespace v1 {

struct domain {
  struct global {};

  template <class Domain = global>
  static const domain& get() noexcept {
    static const domain only{};
    return only;
  }
  operator nvtxDomainHandle_t() const noexcept { return nullptr; }
};

struct rgb {
  using component_type = std::uint8_t;
  constexpr rgb(component_type r, component_type g, component_type b) noexcept : red(r), green(g), blue(b) {}
  component_type red, green, blue;
};

struct argb : rgb {
  constexpr argb(component_type a, component_type r, component_type g, component_type b) noexcept
      : rgb(r, g, b), alpha(a) {}
  component_type alpha;
};

class color {
 public:
  using value_type = std::uint32_t;
  constexpr color(value_type value) noexcept : value_(value) {}
  constexpr color(argb parts) noexcept
      : value_(value_type{parts.alpha} << 24 | parts.red << 16 | parts.green << 8 | parts.blue) {}
  constexpr color(rgb parts) noexcept : color(argb(0xff, parts.red, parts.green, parts.blue)) {}
  constexpr value_type get_value() const noexcept { return value_; }

 private:
  value_type value_;
};

class category {
 public:
  using id_type = std::uint32_t;
  constexpr explicit category(id_type id) noexcept : id_(id) {}
  constexpr id_type get_id() const noexcept { return id_; }

 private:
  id_type id_;
};

template <class Domain = domain::global>
struct named_category_in : category {
  named_category_in(id_type id, const char*) noexcept : category(id) {}
  named_category_in(id_type id, const wchar_t*) noexcept : category(id) {}

  template <class Category>
  static const named_category_in& get() noexcept {
    static const named_category_in only(Category::id, Category::name);
    return only;
  }
};

template <class Domain = domain::global>
struct registered_string_in {
  template <class Text>
  explicit registered_string_in(const Text&) noexcept {}

  template <class Message>
  static const registered_string_in& get() noexcept {
    static const registered_string_in only(0);
    return only;
  }
  nvtxStringHandle_t get_handle() const noexcept { return nullptr; }
};

struct message {
  template <class Text>
  constexpr message(const Text&) noexcept {}
};

struct payload {
  template <class Number>
  constexpr explicit payload(Number) noexcept {}
};

struct event_attributes {
  using value_type = nvtxEventAttributes_t;
  template <class... Arguments>
  constexpr explicit event_attributes(const Arguments&...) noexcept {}
  const value_type* get() const noexcept { return &attributes_; }

 private:
  value_type attributes_{};
};

template <class Domain = domain::global>
struct __attribute__((unused)) scoped_range_in {
  template <class... Arguments>
  explicit scoped_range_in(const Arguments&...) noexcept {}
};

template <class Domain = domain::global>
struct __attribute__((unused)) unique_range_in : scoped_range_in<Domain> {
  using scoped_range_in<Domain>::scoped_range_in;
};

struct range_handle {
  using value_type = nvtxRangeId_t;
  constexpr range_handle(std::nullptr_t = nullptr) noexcept {}
  constexpr explicit range_handle(value_type id) noexcept : id_(id) {}
  constexpr explicit operator bool() const noexcept { return id_ != 0; }
  constexpr value_type get_value() const noexcept { return id_; }
  constexpr bool operator==(range_handle other) const noexcept { return id_ == other.id_; }
  constexpr bool operator!=(range_handle other) const noexcept { return id_ != other.id_; }

 private:
  value_type id_ = 0;
};

using named_category = named_category_in<>;
using registered_string = registered_string_in<>;
using scoped_range = scoped_range_in<>;
using unique_range = unique_range_in<>;

template <class Domain = domain::global, class... Arguments>
range_handle start_range_in(const Arguments&...) noexcept {
  return {};
}
template <class... Arguments>
range_handle start_range(const Arguments&...) noexcept {
  return {};
}
template <class Domain = domain::global>
void end_range_in(range_handle) noexcept {}
inline void end_range(range_handle) noexcept {}
template <class Domain = domain::global, class... Arguments>
void mark_in(const Arguments&...) noexcept {}
template <class... Arguments>
void mark(const Arguments&...) noexcept {}

}  // namespace v1
}  // namespace nvtx3

#define NVTX3_FUNC_RANGE_IF_IN(Domain, condition) ::nvtx3::mark_in<Domain>(static_cast<bool>(condition))
#define NVTX3_FUNC_RANGE_IF(condition) NVTX3_FUNC_RANGE_IF_IN(::nvtx3::domain::global, condition)
#define NVTX3_FUNC_RANGE_IN(Domain) NVTX3_FUNC_RANGE_IF_IN(Domain, true)
#define NVTX3_FUNC_RANGE() NVTX3_FUNC_RANGE_IF(true)
