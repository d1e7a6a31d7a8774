// Lets a program end a thread's long wait, as Ctrl-C should in an interpreter.
#pragma once

namespace tutti::core {

struct InterruptCheck {
  bool asks_to_stop() const { return function != nullptr && function(argument) != 0; }

  int (*function)(void*) = nullptr;
  void* argument = nullptr;
};

inline constinit thread_local InterruptCheck interrupt_check;

}  // namespace tutti::core
