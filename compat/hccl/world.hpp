// The job that Hcom's groups divide. Ranks meet only when a handle is asked for, or nothing else has an
// answer.
#pragma once

#include "hccl/common.hpp"

namespace tutti::compat::hccl {

struct LocalPlace {
  int rank;
  int ranks;
};

class World {
 public:
  // That of HcclCommInitClusterInfo, or else of the launcher.
  static std::shared_ptr<World> implied();
  // `file_owner` keeps the file readable.
  static std::shared_ptr<World> of_table(const std::string& file, uint32_t rank,
                                         std::shared_ptr<void> file_owner);

  World(const tutti_job& job, Rank::Make join);

  int rank() const { return job_.rank; }
  int ranks() const { return job_.ranks; }
  // Whether anything depends on it yet.
  bool is_in_use() const;
  // Whether `implied` would now give another.
  bool is_outdated() const;

  void create(const std::string& name, std::vector<int> members);
  void remove(const std::string& name);
  // Call it once, at the end.
  void remove_all();

  // These fail for an unknown name.
  std::vector<int> members(const std::string& name) const;
  HcclComm handle(const std::string& name);
  LocalPlace local_place(const std::string& name);

 private:
  void require_group(tutti_status status, const std::string& name) const;
  tutti_job describe(const std::string& name, const int* hosts = nullptr, int* members = nullptr) const;
  std::vector<HcclComm> handles_of_groups() const;
  // Null until it is asked for.
  HcclComm existing_handle(const std::string& name) const;
  Rank::Make way_to_join(const std::string& name);

  const tutti_job job_;
  const Rank::Make join_;
  // A group's attachment is its HcclComm.
  const detail::Handle<tutti_group_table, tutti_group_table_destroy> table_;
  mutable std::recursive_mutex mutex_;
  HcclComm handle_ = nullptr;
  // The same, if it is the program's own.
  HcclComm borrowed_ = nullptr;
};

}  // namespace tutti::compat::hccl
