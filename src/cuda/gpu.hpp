// One device, in its primary context. It lasts as long as the process, and any thread may use it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "cuda/block_budget.hpp"
#include "cuda/command_pages.hpp"
#include "cuda/driver.hpp"
#include "progress/stream.hpp"

namespace tutti::core::cuda {

class Gpu {
 public:
  // Makes it this thread's current device. All calls of the driver need that. It also keeps them from
  // spoiling a capture that is under way on another stream.
  class Scope {
   public:
    explicit Scope(const Gpu& gpu);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    int capture_mode_ = kRelaxedCapture;
  };

  static Gpu& at(int ordinal);
  // That of CUDA's runtime, which is 0 until this thread has chosen one.
  static int current_ordinal();
  // Equal in all processes, whichever devices they see, and never 0.
  static std::uint64_t identity_of(int ordinal);
  // Frees what is no longer needed. CUDA may then wait for all streams, so only calls that destroy do this.
  static void sweep_all() noexcept;

  explicit Gpu(int ordinal);

  int ordinal() const { return ordinal_; }
  Context context() const { return context_; }
  unsigned multiprocessors() const { return multiprocessors_; }
  std::uint64_t identity() const { return identity_; }
  // CUDA_LAUNCH_BLOCKING makes a launch return only once its kernel has ended.
  bool launches_block() const { return launches_block_; }
  BlockBudget& blocks() { return blocks_; }
  CommandPages& pages() { return *pages_; }
  // For memory in a stream's order. Throws if the device has no pools.
  PoolHandle pool() const;
  Function interpreter() const { return interpreter_; }
  Function kernel(std::string_view family, tutti_type type) const;
  // Throws if some kernel has crashed, after which no stream moves.
  void check_for_faults() const;
  // The same for threads that release streams. The driver may be locked by a thread that waits for such a
  // stream, so another thread asks it, and a later call gives the answer.
  void watch_for_faults();

  // A thread that peers depend on must not block in CUDA, so destructors leave their freeing to the next
  // sweep. `release` says whether it is finished.
  void defer(std::function<bool()> release) noexcept;
  void sweep() noexcept;
  // For work that outlasts its call.
  Stream& cleanup_queue();
  // Runs it with the Scope, on a thread that no kernel depends on, since CUDA may let it wait for all of
  // them.
  void in_background(std::function<void()> work);

 private:
  void load_kernels();
  void create_pool(int device);

  int ordinal_;
  std::uint64_t identity_ = identity_of(ordinal_);
  Context context_ = nullptr;
  unsigned multiprocessors_;
  bool launches_block_;
  BlockBudget blocks_{multiprocessors_};
  StreamHandle idle_stream_ = nullptr;
  PoolHandle pool_ = nullptr;
  std::unique_ptr<CommandPages> pages_;
  Function interpreter_ = nullptr;
  std::map<std::string, Function, std::less<>> kernels_;

  std::mutex mutex_;
  std::vector<std::function<bool()>> deferred_;
  std::unique_ptr<Stream> cleanup_queue_;
  std::unique_ptr<Stream> background_;
  std::unique_ptr<Stream> fault_checker_;
  bool is_checking_faults_ = false;
  std::optional<Error> fault_;
};

}  // namespace tutti::core::cuda
