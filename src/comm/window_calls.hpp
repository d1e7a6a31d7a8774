#pragma once

#include "collective/collective_call.hpp"
#include "comm/communicator.hpp"
#include "progress/batch.hpp"
#include "rma/allocations.hpp"
#include "shm/fd_passing.hpp"

namespace tutti::core {

// Changes the window table at the same point in the order of calls on every rank, and then meets the
// others in a barrier.
class WindowCall : public Operation {
 public:
  using Engine = Communicator;

  Progress progress() override;
  WaitPolicy policy() const override { return barrier_.policy(); }
  bool crowded() const override { return barrier_.crowded(); }
  void abandon() override { barrier_.abandon(); }
  std::string describe() const override { return barrier_.describe(); }
  int blocker() const override { return barrier_.blocker(); }

 protected:
  WindowCall(Communicator& comm, Signature signature);
  virtual void change_table() = 0;

  Communicator& comm_;
  CollectiveCall barrier_;

 private:
  bool changed_ = false;
};

class WindowRegistration final : public WindowCall {
 public:
  struct Request {
    void* memory;
    std::size_t bytes;
    // Gets the window once all ranks have it.
    std::function<void(std::shared_ptr<Window>)> deliver;
    // Set for a window that another layer keeps to itself. Collectives never use it, and it ends with its
    // last holder.
    std::optional<Signature> purpose{};
  };

  WindowRegistration(Communicator& comm, const Request& request);

  void enlist() noexcept override;
  Progress progress() override;
  Futex* futex() override { return current().futex(); }
  void watch(std::vector<pollfd>& watched) override { current().watch(watched); }
  void inspect(Seconds stalled) override;
  std::string describe() const override { return gather_.describe(); }
  int blocker() const override { return (gathered_ ? barrier_ : gather_).blocker(); }

 private:
  struct WindowInfo {
    Secret offer;
    FileIdentity file;
    std::size_t offset;
  };

  CollectiveCall& current() { return gathered_ ? barrier_ : gather_; }
  void change_table() override;
  std::shared_ptr<Mapping> map_memory_of(int peer) const;

  Request request_;
  std::shared_ptr<const Allocation> allocation_;
  std::unique_ptr<FileOffer> offer_;
  std::vector<WindowInfo> infos_;
  CollectiveCall gather_;
  std::shared_ptr<Window> window_;
  bool gathered_ = false;
};

class WindowDeregistration final : public WindowCall {
 public:
  WindowDeregistration(Communicator& comm, const std::shared_ptr<const Window>& window);

  void enlist() noexcept override;
  Progress progress() override;
  Futex* futex() override { return current().futex(); }
  void watch(std::vector<pollfd>& watched) override { current().watch(watched); }
  void inspect(Seconds stalled) override { current().inspect(stalled); }

 private:
  Operation& current() { return !fences_.empty() ? static_cast<Operation&>(fences_) : barrier_; }
  void change_table() override { comm_.rma.windows.remove(*window_); }

  // Distant ranks may use it until they reach the barrier.
  std::shared_ptr<const Window> window_;
  // An empty put to each peer ends only after this rank's earlier one-sided calls to it have taken effect.
  Batch fences_;
};

}  // namespace tutti::core
