// Runs the steps of an exchange plan for one direction, dispatch or combine.
#pragma once

#include "comm/communicator.hpp"
#include "moe/context.hpp"

namespace tutti::core::moe {

// What the steps that move data do. `region` is the round's.
class Payload {
 public:
  Payload() = default;
  Payload(const Payload&) = delete;
  Payload& operator=(const Payload&) = delete;
  virtual ~Payload() = default;

  virtual void write(int /*region*/) {}
  virtual void forward(int /*region*/, int /*peer*/, WindowLink& /*link*/) {}
  virtual void read(int /*region*/) {}
};

class Channel {
 public:
  Channel(const Context& context, Direction direction, const ExchangePlan& plan)
      : context_(context), direction_(direction), plan_(plan) {}

  std::uint64_t sent() const { return sent_; }
  std::uint64_t received() const { return received_; }
  int region_of(std::uint64_t round) const { return static_cast<int>(round % plan_.depth); }

  // Waits until the next round's region may be written.
  void claim(Communicator& comm, Signature call);
  void send(Communicator& comm, Signature call, Payload& payload);
  // The oldest round in flight.
  void receive(Communicator& comm, Payload& payload);

 private:
  class StepRunner;

  struct Record {
    Signature call;
    std::uint64_t digest = 0;
    // Among the communicator's calls.
    std::uint64_t sequence = 0;
  };

  const Context& context_;
  const Direction direction_;
  const ExchangePlan& plan_;
  std::uint64_t sent_ = 0;
  std::uint64_t received_ = 0;
  std::array<Record, kRoundsInFlight> records_;
};

}  // namespace tutti::core::moe
