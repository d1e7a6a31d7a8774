#include "gpu/common.hpp"
#include "host/ipc_event.hpp"

using namespace tutti::compat;
using namespace tutti::compat::gpu;

Status GPU(StreamCreate)(GPU(Stream_t) * stream) {
  return GPU(StreamCreateWithFlags)(stream, GPU(StreamDefault));
}

Status GPU(StreamCreateWithPriority)(GPU(Stream_t) * stream, unsigned flags, int /*priority*/) {
  return GPU(StreamCreateWithFlags)(stream, flags);
}

Status GPU(StreamCreateWithFlags)(GPU(Stream_t) * stream, unsigned flags) {
  return guard([&] {
    require(stream, "stream");
    if (flags > GPU(StreamNonBlocking))
      fail(Fault::bad_value, "the flags are {}; they must be 0 or 1", flags);
    const auto kind = flags == GPU(StreamNonBlocking) ? Stream::Kind::independent : Stream::Kind::blocking;
    *stream = streams().add<GPU(Stream_t)>(Stream::create(current_device(kVendor), kind));
  });
}

Status GPU(StreamDestroy)(GPU(Stream_t) stream) {
  return guard([&] {
    if (!is_inherited(stream)) streams().take(stream)->retire();
  });
}

Status GPU(StreamGetFlags)(GPU(Stream_t) stream, unsigned* flags) {
  return guard([&] {
    require(flags, "flags") =
        stream_of(stream)->kind() == Stream::Kind::independent ? GPU(StreamNonBlocking) : 0;
  });
}

Status GPU(StreamGetPriority)(GPU(Stream_t) stream, int* priority) {
  return guard([&] {
    stream_of(stream);
    require(priority, "priority") = 0;
  });
}

Status GPU(StreamSynchronize)(GPU(Stream_t) stream) {
  return guard([&] { stream_of(stream)->synchronize(); });
}

Status GPU(StreamQuery)(GPU(Stream_t) stream) {
  return guard_query([&] { return stream_of(stream)->query(); });
}

Status GPU(StreamWaitEvent)(GPU(Stream_t) stream, GPU(Event_t) event, unsigned /*flags*/) {
  return guard([&] { events().find(event)->hold_up(*stream_of(stream)); });
}

Status GPU(LaunchHostFunc)(GPU(Stream_t) stream, GPU(HostFn_t) function, void* argument) {
  return guard([&] {
    require(function, "function");
    stream_of(stream)->call([=] { function(argument); });
  });
}

Status GPU(StreamAddCallback)(GPU(Stream_t) stream, GPU(StreamCallback_t) function, void* argument,
                              unsigned /*flags*/) {
  return guard([&] {
    require(function, "function");
    stream_of(stream)->submit([=](Queue& queue) {
      queue.call([=, earlier = queue.unreported()] {
        const std::optional<Failure> failure = earlier.failure_for_program();
        function(stream, status_of(failure ? failure->fault : Fault::none), argument);
      });
    });
  });
}

Status GPU(EventCreate)(GPU(Event_t) * event) { return GPU(EventCreateWithFlags)(event, GPU(EventDefault)); }

Status GPU(EventCreateWithFlags)(GPU(Event_t) * event, unsigned flags) {
  return guard([&] {
    require(event, "event");
    const bool timed = (flags & GPU(EventDisableTiming)) == 0;
    const bool is_shared = !timed && (flags & GPU(EventInterprocess)) != 0;
    *event = events().add<GPU(Event_t)>(
        is_shared ? IpcEvent::create() : std::make_shared<Event>(timed, Event::Unrecorded::is_reached));
  });
}

Status GPU(EventDestroy)(GPU(Event_t) event) {
  return guard([&] {
    if (!is_inherited(event)) events().take(event);
  });
}

Status GPU(EventRecord)(GPU(Event_t) event, GPU(Stream_t) stream) {
  return guard([&] { events().find(event)->record(*stream_of(stream)); });
}

Status GPU(EventRecordWithFlags)(GPU(Event_t) event, GPU(Stream_t) stream, unsigned flags) {
  return guard([&] {
    if (flags != 0)
      fail(Fault::unsupported, "a graph cannot record an external event here; give the flags 0");
    events().find(event)->record(*stream_of(stream));
  });
}

Status GPU(EventSynchronize)(GPU(Event_t) event) {
  return guard([&] { events().find(event)->synchronize(); });
}

Status GPU(EventQuery)(GPU(Event_t) event) {
  return guard_query([&] { return events().find(event)->query(); });
}

Status GPU(EventElapsedTime)(float* milliseconds, GPU(Event_t) start, GPU(Event_t) stop) {
  return guard_query([&] {
    const auto elapsed = Event::milliseconds_between(*events().find(start), *events().find(stop));
    require(milliseconds, "milliseconds") = elapsed.value_or(0);
    return elapsed.has_value();
  });
}
