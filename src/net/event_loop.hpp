// The one thread of a process that serves the network while no rank is in a call.
#pragma once

#include <poll.h>

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/process.hpp"
#include "base/settings.hpp"

namespace tutti::core {

// How long a process that leaves waits for other processes' event loops.
inline constexpr Seconds kLongestShutdown{5};

class EventLoop {
 public:
  // Its functions run with the event loop locked, and never block.
  class Client {
   public:
    Client() = default;
    Client(const Client&) = delete;
    Client& operator=(const Client&) = delete;
    virtual ~Client() = default;

    // Returns whether attend() must run at every tick too, and not only when a socket is ready.
    virtual bool watch(std::vector<pollfd>& watched) = 0;
    virtual void attend() = 0;
    // The process is about to exit, and asks again and again until all clients agree.
    virtual bool may_exit(Seconds /*waited*/) { return true; }
  };

  // Keeps a client served. Make it the client's last member. A forked child must never destroy one.
  class Subscription {
   public:
    Subscription(std::shared_ptr<EventLoop> loop, Client& client);
    Subscription(const Subscription&) = delete;
    Subscription& operator=(const Subscription&) = delete;
    ~Subscription();

   private:
    std::shared_ptr<EventLoop> loop_;
    std::uint64_t number_;
  };

  // The thread runs for as long as anyone holds this.
  static std::shared_ptr<EventLoop> of_this_process();

  EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  ~EventLoop();

  // Take it before process_mutex(), never after.
  std::unique_lock<std::recursive_mutex> lock() { return std::unique_lock(mutex_); }
  // Makes the thread ask again what to watch.
  void wake() const;

 private:
  static void wait_at_exit();
  void serve();

  std::recursive_mutex mutex_;
  std::map<std::uint64_t, Client*> clients_;
  std::uint64_t last_number_ = 0;
  bool closing_ = false;
  Descriptor wakes_;
  std::thread thread_;
};

}  // namespace tutti::core
