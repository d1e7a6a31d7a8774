/* Addresses in windows, this rank's and its peers'. Include <nccl_device.h> instead. */
#pragma once

#include <tutti_compat/nccl_device_api.h>

#include <cstddef>
#include <cstdio>

inline size_t ncclGetResourceBufferOffset(ncclDevResourceHandle handle) {
  return static_cast<size_t>(handle) * TUTTI_NCCL_RESOURCE_STEP;
}

#if defined(__CUDACC__) || defined(__HIPCC__)
namespace tutti_compat {

template <class... Values>
[[noreturn]] __attribute__((noinline, cold)) void trap_with(const char* format, Values... values) {
  char message[400];
  std::snprintf(message, sizeof message, format, values...);
  trap(message);
}

[[noreturn]] __attribute__((noinline, cold)) inline void refuse_window(ncclWindow_t window, int lsa_peer) {
  if (window == nullptr) trap("the window is NULL; pass one from ncclCommWindowRegister");
  if (window->reachable == 0) trap(window->obstacle);
  const int first = window->worldRank - window->lsaRank;
  trap_with("there is no peer %d in the LSA team, whose %d ranks are %d to %d of the communicator", lsa_peer,
            window->reachable, first, first + window->reachable - 1);
}

[[noreturn]] inline void refuse_multimem() {
  trap("there is no multimem on the CPU; use ncclGetLsaPointer where multimemSupport is false");
}

}  // namespace tutti_compat

inline void* ncclGetLocalPointer(ncclWindow_t window, size_t offset) {
  if (window == nullptr || window->local == nullptr) tutti_compat::refuse_window(window, 0);
  return window->local + offset;
}

inline void* ncclGetLsaPointer(ncclWindow_t window, size_t offset, int peer) {
  if (window == nullptr || static_cast<unsigned>(peer) >= static_cast<unsigned>(window->reachable))
    tutti_compat::refuse_window(window, peer);
  return window->bases[peer] + offset;
}

inline void* ncclGetPeerPointer(ncclWindow_t window, size_t offset, ncclTeam team, int peer) {
  if (window == nullptr) tutti_compat::refuse_window(window, peer);
  return ncclGetLsaPointer(window, offset, window->lsaRank + (peer - team.rank) * team.stride);
}

inline void* ncclGetPeerPointer(ncclWindow_t window, size_t offset, int peer) {
  if (window == nullptr) tutti_compat::refuse_window(window, peer);
  return ncclGetLsaPointer(window, offset, window->lsaRank + peer - window->worldRank);
}

inline void* ncclGetMultimemPointer(ncclWindow_t, size_t, ncclMultimemHandle) {
  tutti_compat::refuse_multimem();
}
inline void* ncclGetLsaMultimemPointer(ncclWindow_t, size_t, const ncclDevComm&) {
  tutti_compat::refuse_multimem();
}

inline void* ncclGetResourceBufferLocalPointer(const ncclDevComm& comm, ncclDevResourceHandle handle) {
  return ncclGetLocalPointer(comm.resourceWindow, ncclGetResourceBufferOffset(handle));
}
inline void* ncclGetResourceBufferLsaPointer(const ncclDevComm& comm, ncclDevResourceHandle handle,
                                             int peer) {
  return ncclGetLsaPointer(comm.resourceWindow, ncclGetResourceBufferOffset(handle), peer);
}
inline void* ncclGetResourceBufferPeerPointer(const ncclDevComm& comm, ncclDevResourceHandle handle,
                                              ncclTeam team, int peer) {
  return ncclGetPeerPointer(comm.resourceWindow, ncclGetResourceBufferOffset(handle), team, peer);
}
inline void* ncclGetResourceBufferMultimemPointer(const ncclDevComm&, ncclDevResourceHandle,
                                                  ncclMultimemHandle) {
  tutti_compat::refuse_multimem();
}
inline void* ncclGetResourceBufferLsaMultimemPointer(const ncclDevComm&, ncclDevResourceHandle) {
  tutti_compat::refuse_multimem();
}
#endif

template <class Item>
struct ncclSymPtr {
  using ElementType = Item;

  constexpr ncclSymPtr(ncclWindow_t within = nullptr, size_t bytes = 0) : window(within), offset(bytes) {}

  template <class Other>
  operator ncclSymPtr<Other>() const {
    return {window, offset};
  }
  template <class Integer>
  ncclSymPtr& operator+=(Integer elements) {
    offset += static_cast<size_t>(elements) * sizeof(Item);
    return *this;
  }
  template <class Integer>
  ncclSymPtr& operator-=(Integer elements) {
    offset -= static_cast<size_t>(elements) * sizeof(Item);
    return *this;
  }

#if defined(__CUDACC__) || defined(__HIPCC__)
  Item* localPtr() const { return static_cast<Item*>(ncclGetLocalPointer(window, offset)); }
  Item* lsaPtr(int peer) const { return static_cast<Item*>(ncclGetLsaPointer(window, offset, peer)); }
  Item* peerPtr(int peer) const { return static_cast<Item*>(ncclGetPeerPointer(window, offset, peer)); }
  Item* peerPtr(ncclTeam team, int peer) const {
    return static_cast<Item*>(ncclGetPeerPointer(window, offset, team, peer));
  }
  Item* multimemPtr(ncclMultimemHandle) const { tutti_compat::refuse_multimem(); }
  Item* lsaMultimemPtr(const ncclDevComm&) const { tutti_compat::refuse_multimem(); }
#endif

  ncclWindow_t window;
  size_t offset;
};

template <class Item, class Integer>
ncclSymPtr<Item> operator+(ncclSymPtr<Item> pointer, Integer elements) {
  return pointer += elements;
}
template <class Item, class Integer>
ncclSymPtr<Item> operator-(ncclSymPtr<Item> pointer, Integer elements) {
  return pointer -= elements;
}
template <class Item>
std::ptrdiff_t operator-(ncclSymPtr<Item> end, ncclSymPtr<Item> start) {
  return static_cast<std::ptrdiff_t>(end.offset - start.offset) / static_cast<std::ptrdiff_t>(sizeof(Item));
}
template <class Item>
bool operator==(ncclSymPtr<Item> one, ncclSymPtr<Item> other) {
  return one.window == other.window && one.offset == other.offset;
}
template <class Item>
bool operator!=(ncclSymPtr<Item> one, ncclSymPtr<Item> other) {
  return !(one == other);
}

inline ncclSymPtr<char> ncclGetResourceBuffer(const ncclDevComm& comm, ncclDevResourceHandle handle) {
  return {comm.resourceWindow, ncclGetResourceBufferOffset(handle)};
}
