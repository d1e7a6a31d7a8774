// A launcher's own way to pass a short text from rank 0 to the other ranks of its job.
#pragma once

#include <tutti/tutti.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/error.hpp"
#include "net/address.hpp"

namespace tutti::core {

enum class ChannelKind : std::uint8_t { none, torch_store, pmi, pmix };

// The variables name a channel that is not there. No other rank is waiting on it because of this one.
class ChannelUnavailable : public Error {
 public:
  explicit ChannelUnavailable(const std::string& reason) : Error(TUTTI_SYSTEM_ERROR, reason) {}
};

struct JobSize {
  int ranks;
  int local_ranks = TUTTI_NO_RANK;
};

struct Broadcast {
  int rank;
  int ranks;
  // Tells apart the jobs that use one channel.
  std::string job;
  Seconds timeout;
  // Runs on rank 0, and gives one word of at most 512 characters. It gets the address from which this host
  // has reached the channel, if that lies across the network.
  std::function<std::string(const std::optional<Address>&)> make_text;
};

// A call that has timed out or was interrupted may be repeated, and goes on where it stopped.
class LauncherChannel {
 public:
  LauncherChannel() = default;
  LauncherChannel(const LauncherChannel&) = delete;
  LauncherChannel& operator=(const LauncherChannel&) = delete;
  virtual ~LauncherChannel() = default;

  virtual std::string broadcast(const Broadcast& request) = 0;
  virtual JobSize job_size(Seconds /*timeout*/) { throw ChannelUnavailable("the launcher gives no size"); }
};

std::unique_ptr<LauncherChannel> make_torch_store_channel();
std::unique_ptr<LauncherChannel> make_pmi_channel();
std::unique_ptr<LauncherChannel> make_pmix_channel();

// All ranks call it. The channel is used once for a job, and later calls give the same text.
std::string broadcast_through(ChannelKind kind, const Broadcast& request);
// For launchers whose variables give only the rank. It waits for no peer.
JobSize ask_job_size(ChannelKind kind, Seconds timeout);

}  // namespace tutti::core
