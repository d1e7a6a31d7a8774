#include "bootstrap/launcher/channel.hpp"

#include <map>
#include <mutex>

#include "base/process.hpp"

namespace tutti::core {
namespace {

// What the channels have given. It stays true in a forked child. Guarded by process_mutex().
struct Answers {
  std::map<std::pair<ChannelKind, std::string>, std::string> texts;
  std::map<ChannelKind, JobSize> sizes;
};

struct OpenChannels {
  LauncherChannel& operator[](ChannelKind kind) {
    std::unique_ptr<LauncherChannel>& channel = by_kind[kind];
    if (!channel)
      channel = kind == ChannelKind::torch_store ? make_torch_store_channel()
                : kind == ChannelKind::pmi       ? make_pmi_channel()
                                                 : make_pmix_channel();
    return *channel;
  }

  const ProcessMark mark;
  std::mutex mutex;
  std::map<ChannelKind, std::unique_ptr<LauncherChannel>> by_kind;
  OpenChannels* of_parent = nullptr;
};

// A forked child starts anew, since its parent's threads may have been using the channels.
OpenChannels& open_channels() {
  static OpenChannels* current = nullptr;
  auto fresh = std::make_unique<OpenChannels>();
  const std::lock_guard lock(process_mutex());
  if (current == nullptr || current->mark.inherited()) {
    fresh->of_parent = current;
    current = fresh.release();
  }
  return *current;
}

template <class Key, class Answer, class Ask>
Answer ask_once(ChannelKind kind, std::map<Key, Answer>& answers, const Key& key, const Ask& ask) {
  OpenChannels& channels = open_channels();
  const std::lock_guard one_at_a_time(channels.mutex);
  if (const std::lock_guard lock(process_mutex()); answers.contains(key)) return answers.at(key);
  Answer answer = ask(channels[kind]);
  const std::lock_guard lock(process_mutex());
  return answers.emplace(key, std::move(answer)).first->second;
}

}  // namespace

std::string broadcast_through(ChannelKind kind, const Broadcast& request) {
  // A process is a rank of one MPI launcher's job only, but MPI_Finalize may change how that is described.
  const std::string job = kind == ChannelKind::torch_store ? request.job : "";
  return ask_once(kind, immortal<Answers>().texts, {kind, job},
                  [&](LauncherChannel& channel) { return channel.broadcast(request); });
}

JobSize ask_job_size(ChannelKind kind, Seconds timeout) {
  return ask_once(kind, immortal<Answers>().sizes, kind,
                  [&](LauncherChannel& channel) { return channel.job_size(timeout); });
}

}  // namespace tutti::core
