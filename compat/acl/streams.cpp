#include "acl/common.hpp"
#include "host/event.hpp"

using namespace tutti::compat;
using namespace tutti::compat::acl;

aclError aclrtCreateStream(aclrtStream* stream) {
  return guard([&] {
    require(stream, "stream");
    *stream = streams().add(Stream::create(own_device(), Stream::Kind::independent));
  });
}

aclError aclrtCreateStreamWithConfig(aclrtStream* stream, uint32_t /*priority*/, uint32_t /*flags*/) {
  return aclrtCreateStream(stream);
}

aclError aclrtDestroyStream(aclrtStream stream) {
  return guard([&] {
    if (!is_inherited(stream)) streams().take(stream)->retire();
  });
}

aclError aclrtSynchronizeStream(aclrtStream stream) {
  return guard([&] { stream_of(stream)->synchronize(); });
}

aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t milliseconds) {
  if (milliseconds == -1) return aclrtSynchronizeStream(stream);
  return guard([&] {
    if (milliseconds < 0)
      fail(Fault::bad_value, "the timeout is {}; it must be 0 or more, or -1 for none", milliseconds);
    if (!stream_of(stream)->synchronize_within(std::chrono::milliseconds(milliseconds)))
      fail(Fault::timeout, "the stream is still at work after {} ms", milliseconds);
  });
}

aclError aclrtStreamQuery(aclrtStream stream, aclrtStreamStatus* status) {
  return guard([&] {
    require(status, "status");
    *status = stream_of(stream)->query() ? ACL_STREAM_STATUS_COMPLETE : ACL_STREAM_STATUS_NOT_READY;
  });
}

// In both modes, the calls of a failed communicator fail and all other work goes on.
aclError aclrtSetStreamFailureMode(aclrtStream stream, uint64_t mode) {
  return guard([&] {
    stream_of(stream);
    if (mode > ACL_STOP_ON_FAILURE) fail(Fault::bad_value, "the mode is {}; it must be 0 or 1", mode);
  });
}

aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event) {
  return guard([&] { events().find(event)->hold_up(*stream_of(stream)); });
}

aclError aclrtCreateEvent(aclrtEvent* event) {
  return guard([&] {
    require(event, "event");
    *event = events().add(std::make_shared<Event>(true, Event::Unrecorded::is_awaited));
  });
}

aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t /*flags*/) { return aclrtCreateEvent(event); }

aclError aclrtDestroyEvent(aclrtEvent event) {
  return guard([&] {
    if (!is_inherited(event)) events().take(event);
  });
}

aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream) {
  return guard([&] { events().find(event)->record(*stream_of(stream)); });
}

aclError aclrtResetEvent(aclrtEvent event, aclrtStream stream) {
  return guard([&] {
    stream_of(stream);
    events().find(event)->reset();
  });
}

aclError aclrtSynchronizeEvent(aclrtEvent event) {
  return guard([&] { events().find(event)->synchronize(); });
}

aclError aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus* status) {
  return guard([&] {
    require(status, "status");
    const auto queried = events().find(event);
    *status = queried->is_recorded() && queried->query() ? ACL_EVENT_RECORDED_STATUS_COMPLETE
                                                         : ACL_EVENT_RECORDED_STATUS_NOT_READY;
  });
}

aclError aclrtEventElapsedTime(float* milliseconds, aclrtEvent start, aclrtEvent stop) {
  return guard([&] {
    const auto elapsed = Event::milliseconds_between(*events().find(start), *events().find(stop));
    if (!elapsed) fail(Fault::misuse, "the events have not been reached; synchronize their stream first");
    require(milliseconds, "milliseconds") = *elapsed;
  });
}
