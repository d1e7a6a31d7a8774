// A window as NCCL's programs hold it. Its handle is the address of what their kernels know of it.
#pragma once

#include "nccl/common.hpp"

namespace tutti::compat::nccl {

class WindowView {
 public:
  // Both are collective. The second makes the zeroed memory of a device communicator.
  static ncclWindow_t open(const Comm& comm, void* memory, std::size_t bytes);
  static ncclWindow_t open_resources(const Comm& comm, std::size_t bytes);
  // Kernels that have been launched can still use it.
  static void close(const Comm& comm, ncclWindow_t handle);
  static void close_all(const Comm& comm);

  static std::shared_ptr<WindowView> of(ncclWindow_t handle);
  static std::shared_ptr<WindowView> of(const Comm& comm, ncclWindow_t handle);

  WindowView(const Comm& comm, void* memory);
  WindowView(const WindowView&) = delete;
  WindowView& operator=(const WindowView&) = delete;
  ~WindowView();

  const Window& window() const { return *window_; }
  void* address_in_team(int lsa_peer, std::size_t offset) const;
  // Null for a rank outside the LSA team.
  void* address_in_world(int peer, std::size_t offset) const;

 private:
  static ncclWindow_t publish(const std::shared_ptr<WindowView>& view, void* handle);
  static const char* inspect(void* context, tutti_nccl_wait* wait) noexcept;
  void look_up_peers(const Window& window);
  int first_of_team() const { return comm_->rank() - team_.rank; }

  // The peers' memory is mapped for as long as this lives.
  const std::shared_ptr<const Communicator> comm_;
  const std::shared_ptr<Windows> owner_;
  const ncclTeam team_;
  ncclWindow_vidmem* const record_;
  std::shared_ptr<Window> window_;
  std::shared_ptr<void> resources_;
  std::vector<char*> bases_;
  std::string obstacle_;
  std::atomic<bool> is_agreed_{false};
};

}  // namespace tutti::compat::nccl
