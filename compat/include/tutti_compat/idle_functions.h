/* Defines the functions of the profilers' markers. No profiler listens, so they do nothing. */
#ifndef TUTTI_COMPAT_IDLE_FUNCTIONS_H
#define TUTTI_COMPAT_IDLE_FUNCTIONS_H

#include <stddef.h>
#include <stdint.h>

/* C wants a name for each parameter. */
#define TUTTI_UNUSED(name) name __attribute__((unused))
#define TUTTI_IDLE(Result, name, result, ...) \
  static __inline__ Result name(__VA_ARGS__) { return result; }

#endif
