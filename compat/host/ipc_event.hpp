// An event that several processes record and wait for.
#pragma once

#include "host/event.hpp"
#include "host/ipc_handle.hpp"

#pragma GCC visibility push(default)
namespace tutti::compat {

// While its latest record is this process's own, it behaves like any other event.
class IpcEvent final : public Event {
 public:
  struct Records;

  static std::shared_ptr<Event> create();
  static std::shared_ptr<Event> open(const IpcHandle& handle);
  IpcEvent(std::shared_ptr<Records> records, bool is_own)
      : Event(false, Unrecorded::is_reached), records_(std::move(records)), is_own_(is_own) {}
  IpcEvent(const IpcEvent&) = delete;
  IpcEvent& operator=(const IpcEvent&) = delete;
  ~IpcEvent() override;

  IpcHandle handle() const;

  void record(Stream& stream) override;
  void hold_up(Stream& stream) override;
  void synchronize() const override;
  bool query() const override;

 private:
  // Empty unless another process has made the latest record.
  std::optional<std::uint64_t> foreign_record() const;

  const std::shared_ptr<Records> records_;
  const bool is_own_;
  std::atomic<std::uint64_t> latest_known_{0};
};

}  // namespace tutti::compat
#pragma GCC visibility pop
