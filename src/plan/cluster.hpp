// Which ranks share a host and the domains in it, and which hosts share a pod.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/domains.hpp"
#include "base/types.hpp"

namespace tutti::core {

using Groups = std::vector<std::vector<int>>;

class Cluster {
 public:
  // One host.
  explicit Cluster(int ranks = 1);
  // By rank. Equal keys mean the same host or pod, and a host is in the pod of its lowest rank.
  Cluster(std::span<const std::uint64_t> host_keys, std::span<const std::uint64_t> pod_keys);
  // "3+1" is two hosts, "4x2" is four hosts of two ranks, and "/" separates pods.
  static Cluster parse(std::string_view text);

  int ranks() const { return ranks_; }
  // The ranks of each host. Hosts are ordered by their lowest rank.
  const Groups& hosts() const { return hosts_; }
  // The hosts of each pod.
  const Groups& pods() const { return pods_; }

  int host_of(int rank) const { return host_of_[rank]; }
  int pod_of(int rank) const { return pod_of_[host_of(rank)]; }
  const std::vector<int>& host_mates(int rank) const { return hosts_[host_of(rank)]; }
  int local_rank(int rank) const { return local_ranks_[rank]; }

  // By rank. Until then each host is one domain of every kind.
  void set_domains(std::vector<Domains> domains);
  // Those that divide the ranks of some host, the outermost first.
  std::span<const DomainKind> domain_kinds() const { return domain_kinds_; }
  int domain_of(int rank, DomainKind kind) const {
    return domains_.empty() ? kSeveralDomains : domains_[rank][kind];
  }
  // These two are for ranks of one host.
  bool crosses(DomainKind kind, int a, int b) const { return domain_of(a, kind) != domain_of(b, kind); }
  bool share_one_of_several(DomainKind kind, int a, int b) const {
    return domain_of(a, kind) != kSeveralDomains && !crosses(kind, a, b) &&
           std::ranges::count(domain_kinds_, kind) != 0;
  }

  // As parse() reads it.
  std::string describe() const;

 private:
  int ranks_;
  std::vector<int> host_of_;
  std::vector<int> pod_of_;
  std::vector<int> local_ranks_;
  std::vector<Domains> domains_;
  std::vector<DomainKind> domain_kinds_;
  Groups hosts_;
  Groups pods_;
};

}  // namespace tutti::core
