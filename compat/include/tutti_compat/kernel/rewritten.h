/* What the compiler makes of kernels, and of shared and device variables. */
#pragma once

#include <tutti_compat/kernel/runtime.h>

#include <type_traits>

namespace tutti_compat {
inline namespace TUTTI_COMPAT_VENDOR {

/* As far as the optimiser knows, any call out of this file may change the witness, and no pointer can. So if
 * it finds the witness unchanged after a kernel, that kernel never waits. */
static unsigned witness;
__attribute__((used)) static void change_witness() { ++witness; }

/* As on a GPU, each thread gets the bytes of the parameters, and no constructor or destructor runs. */
template <class Body>
void run_row(const void* arguments) {
  /* No store can change this copy, so it stays in registers. */
  alignas(Body) unsigned char given[sizeof(Body)];
  __builtin_memcpy(given, arguments, sizeof given);
  const unsigned end = end_of_row > threadIdx.x ? end_of_row : threadIdx.x + 1;
#pragma GCC unroll 4
  for (unsigned x = threadIdx.x; x < end; ++x) {
    alignas(Body) unsigned char own[sizeof(Body)];
    __builtin_memcpy(own, given, sizeof own);
    threadIdx.x = x;
    const unsigned before = witness;
    (*reinterpret_cast<Body*>(own))();
    if (!__builtin_constant_p(witness == before) && end_of_row == 0) return;
  }
}

template <class Body>
void launch(const char* name, const Body& body) {
  submit({name, run_row<Body>, &body, sizeof body});
}

template <size_t... kIndices>
struct Indices {};
template <size_t kCount, size_t... kRest>
struct IndicesBelow : IndicesBelow<kCount - 1, kCount - 1, kRest...> {};
template <size_t... kRest>
struct IndicesBelow<0, kRest...> : Indices<kRest...> {};

template <class... Parameters, size_t... kIndices>
void call_unpacked(void (*kernel)(Parameters...), void** arguments, Indices<kIndices...>) {
  static_cast<void>(arguments);
  kernel(static_cast<Parameters>(static_cast<Passed<Parameters>*>(arguments[kIndices])->value)...);
}

template <class... Parameters>
void call_unpacked(void (*kernel)(Parameters...), void** arguments) {
  call_unpacked(kernel, arguments, IndicesBelow<sizeof...(Parameters)>());
}

/* A launch by address has lost the types, so each kernel names this member, which notes them at start-up. */
template <class Pointer, Pointer kKernel>
struct Known {
  static void call(void** arguments) { call_unpacked(kKernel, arguments); }
  static const bool is_added;
};
template <class Pointer, Pointer kKernel>
const bool Known<Pointer, kKernel>::is_added = add_kernel(reinterpret_cast<const void*>(kKernel), call);

template <class Item>
Item& shared_variable() {
  return *static_cast<Item*>(new_shared_memory(sizeof(Item)));
}

template <class Item>
Item& dynamic_shared_variable() {
  return *static_cast<Item*>(dynamic_shared_memory());
}

template <class Item>
bool add_variable(Item& initial, bool is_managed) {
  return add_symbol(&initial, sizeof initial, is_managed);
}

template <class Item>
Item& device_variable(Item& initial) {
  return *static_cast<Item*>(symbol_here(&initial));
}

/* Code that shares values through volatile memory counts on a warp's lanes to move together. */
template <class Item>
Item& in_step(Item& pointer, unsigned line = __builtin_LINE()) {
  keep_in_step(line);
  return pointer;
}

}  // namespace TUTTI_COMPAT_VENDOR
}  // namespace tutti_compat
