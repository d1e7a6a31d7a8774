#include "mpi/comm/attachment.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "mpi/comm/polling.hpp"

namespace tutti::mpi {
namespace {

// Copying this much takes as long as a short call.
constexpr std::size_t kBytesPerWork = 16384;

// Null if `child` has a rank that `parent` lacks.
Members members_among(Handle parent, const std::vector<int>& parents_members, Handle child, int size) {
  Owned<&Library::group_free> whole;
  Owned<&Library::group_free> part;
  require_success(library->comm_group(parent, &whole.handle));
  require_success(library->comm_group(child, &part.handle));
  std::vector<int> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  auto members = std::make_shared<std::vector<int>>(size);
  require_success(
      library->group_translate_ranks(part.handle, size, ranks.data(), whole.handle, members->data()));
  if (std::ranges::count(*members, kUndefined) != 0) return nullptr;
  for (int& member : *members) member = parents_members[member];
  return members;
}

}  // namespace

Attachment::Freeing* Attachment::Freeing::of(Handle comm) {
  Freeing* freeing = innermost_;
  while (freeing != nullptr && freeing->comm_ != comm) freeing = freeing->outer_;
  return freeing;
}

Attachment::Attachment(Handle comm) {
  int is_inter = 0;
  require_success(library->comm_test_inter(comm, &is_inter));
  require_success(library->comm_rank(comm, &rank_));
  require_success(library->comm_size(comm, &size_));
  outcome_ = is_inter != 0 ? Outcome::intercommunicator : size_ == 1 ? Outcome::one_rank : Outcome::taken;
}

Attachment::~Attachment() {
  if (of_world() == this) of_world_.store(nullptr, std::memory_order_release);
  if (outcome_ != Outcome::taken || !world_) return;
  if (backing_ == nullptr)
    world_->pool().credit(work_);
  else if (backing_ != &world_->backing())
    world_->pool().release(*backing_);
}

int Attachment::attribute_key() {
  static const int key = [] {
    const auto erase = [](Handle comm, int, void* attachment, void*) noexcept {
      cache_.put(comm, nullptr);
      std::unique_ptr<Attachment> owned(static_cast<Attachment*>(attachment));
      if (Freeing* const freeing = Freeing::of(comm)) freeing->kept = std::move(owned);
      return kSuccess;
    };
    return library->make_attribute_key(erase);
  }();
  return key;
}

Attachment* Attachment::look_up(Handle comm) {
  Attachment* attachment = nullptr;
  int is_there = 0;
  require_success(library->comm_get_attr(comm, attribute_key(), static_cast<void*>(&attachment), &is_there));
  return is_there != 0 ? attachment : nullptr;
}

Attachment* Attachment::remember(Handle comm) {
  Attachment* const attachment = look_up(comm);
  if (Freeing* const freeing = attachment == nullptr ? Freeing::of(comm) : nullptr) {
    if (!freeing->kept) {
      freeing->kept.reset(new Attachment(comm));
      freeing->kept->outcome_ = Outcome::little_used;
    }
    return freeing->kept.get();
  }
  cache_.put(comm, attachment);
  return attachment;
}

Attachment& Attachment::store(Handle comm, std::unique_ptr<Attachment> attachment) {
  require_success(library->comm_set_attr(comm, attribute_key(), attachment.get()));
  cache_.put(comm, attachment.get());
  return *attachment.release();
}

void Attachment::found_world(Handle comm) {
  // If this throws, the program may go on, and all ranks then use MPI.
  outcome_ = Outcome::not_set_up;
  if (comm == library->comm_world) {
    of_world_.store(this, std::memory_order_release);
  } else {
    // Those of sessions share no pool, and a program may make thousands.
    static constinit std::atomic<std::uint64_t> asked{0};
    auto earlier = static_cast<Count>(asked.fetch_add(1, std::memory_order_relaxed));
    take_maxima({&earlier, 1}, comm);
    if (std::cmp_greater_equal(earlier, kFreeBackings)) {
      outcome_ = Outcome::little_used;
      return;
    }
  }
  world_ = std::make_shared<World>(comm, rank_, size_);
  outcome_ = world_->outcome();
  if (outcome_ != Outcome::taken) return;
  backing_ = &world_->backing();
  members_ = backing_->members;
}

void Attachment::join(const Attachment& parent, Handle parents_comm, Handle comm,
                      std::optional<Routine> made_by) {
  // If this throws, the program may go on.
  outcome_ = Outcome::not_set_up;
  const bool is_duplicate = made_by == Routine::Comm_dup || made_by == Routine::Comm_dup_with_info;
  members_ = is_duplicate ? parent.members_ : members_among(parents_comm, *parent.members_, comm, size_);
  // The processes of another job need not have Tutti, so nothing may be asked of them.
  if (!members_) {
    outcome_ = Outcome::other_job;
    return;
  }
  world_ = parent.world_;
  // During MPI_Comm_create_group other threads may be using the parent.
  const bool has_twin = made_by && made_by != Routine::Comm_create_group && size_ == parent.size_;
  const Polling polling(comm, rank_);
  backing_ = world_->pool().lease({comm, rank_, members_, false, has_twin ? parent.backing_ : nullptr});
  outcome_ = Outcome::taken;
}

Attachment& Attachment::attach(Handle comm) {
  Attachment& self = store(comm, std::unique_ptr<Attachment>(new Attachment(comm)));
  const Attachment* const whole = of_world();
  if (comm == library->comm_world || (self.outcome_ == Outcome::taken && whole == nullptr)) {
    self.found_world(comm);
  } else if (self.outcome_ == Outcome::taken) {
    self.outcome_ = whole->outcome_ == Outcome::one_rank ? Outcome::other_job : whole->outcome_;
    if (self.outcome_ == Outcome::taken) self.join(*whole, library->comm_world, comm, std::nullopt);
  }
  return self;
}

void Attachment::attach_child(Handle parent, Handle child, Routine made_by) const {
  if (outcome_ != Outcome::taken || child == library->comm_null) return;
  Attachment& self = store(child, std::unique_ptr<Attachment>(new Attachment(child)));
  if (self.outcome_ == Outcome::taken) self.join(*this, parent, child, made_by);
}

void Attachment::earn_backing(Handle comm, std::size_t bytes) {
  work_ += 1 + bytes / kBytesPerWork;
  if (work_ < next_request_) return;
  next_request_ = 2 * work_;
  backing_ = world_->pool().lease({comm, rank_, members_, true, nullptr});
}

const std::vector<std::vector<int>>& Attachment::hosts() {
  if (!hosts_.empty()) return hosts_;
  std::vector<std::vector<int>> hosts;
  std::map<int, std::size_t> places;
  for (int rank = 0; rank < size_; ++rank) {
    const auto [place, is_new] = places.try_emplace(world_->host_of((*members_)[rank]), hosts.size());
    (is_new ? hosts.emplace_back() : hosts[place->second]).push_back(rank);
  }
  return hosts_ = std::move(hosts);
}

}  // namespace tutti::mpi
