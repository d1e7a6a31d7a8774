// What Tutti knows about an MPI communicator. It is kept as an attribute, since handles are reused.
#pragma once

#include <utility>

#include "mpi/comm/handle_cache.hpp"
#include "mpi/comm/world.hpp"

namespace tutti::mpi {

class Attachment {
 public:
  // While MPI frees a communicator, the callbacks of the program's attributes may still make collectives on
  // it, even after ours has been deleted. This keeps it for them.
  class Freeing {
   public:
    explicit Freeing(Handle comm) : comm_(comm), outer_(std::exchange(innermost_, this)) {}
    Freeing(const Freeing&) = delete;
    Freeing& operator=(const Freeing&) = delete;
    ~Freeing() { innermost_ = outer_; }

    // Null unless this thread is freeing it.
    static Freeing* of(Handle comm);

    std::unique_ptr<Attachment> kept;

   private:
    static inline constinit thread_local Freeing* innermost_ = nullptr;
    Handle comm_;
    Freeing* outer_;
  };

  // Null if it has none yet.
  static Attachment* find(Handle comm) {
    Attachment* const known = comm == library->comm_world ? of_world() : cache_.find(comm);
    return known != nullptr ? known : remember(comm);
  }
  // The same, but several threads may ask at once.
  static Attachment* look_up(Handle comm);
  // Collective. For a communicator whose making was not seen.
  static Attachment& attach(Handle comm);
  // Collective. For one that has just been made from this, which is `parent`.
  void attach_child(Handle parent, Handle child, Routine made_by) const;

  // What MPI_COMM_WORLD has, until it is finalized.
  static Attachment* of_world() { return of_world_.load(std::memory_order_acquire); }

  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;
  ~Attachment();

  // `taken`, or why all its calls go to MPI.
  Outcome outcome() const { return outcome_; }
  int rank() const { return rank_; }
  int size() const { return size_; }
  World* world() const { return world_.get(); }
  // Null while the communicator is little used.
  Backing* backing() const { return backing_; }
  // Collective, for a call that would have been taken with a backing. `bytes` is the same on all ranks.
  void earn_backing(Handle comm, std::size_t bytes);
  // The ranks of each host, in the order in which Tutti sums them.
  const std::vector<std::vector<int>>& hosts();

 private:
  explicit Attachment(Handle comm);
  static int attribute_key();
  static Attachment* remember(Handle comm);
  static Attachment& store(Handle comm, std::unique_ptr<Attachment> attachment);
  void found_world(Handle comm);
  void join(const Attachment& parent, Handle parents_comm, Handle comm, std::optional<Routine> made_by);

  static inline constinit HandleCache<Attachment> cache_;
  static inline constinit std::atomic<Attachment*> of_world_{nullptr};

  Outcome outcome_ = Outcome::taken;
  int rank_ = 0;
  int size_ = 0;
  Backing* backing_ = nullptr;
  std::shared_ptr<World> world_;
  Members members_;
  std::uint64_t work_ = 0;
  std::uint64_t next_request_ = kWorkPerBacking;
  std::vector<std::vector<int>> hosts_;
};

}  // namespace tutti::mpi
