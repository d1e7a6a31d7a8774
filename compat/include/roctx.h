/* Tutti's stand-in for ROCTx. It records nothing. */
#pragma once

#include <tutti_compat/idle_functions.h>

#define ROCTX_VERSION_MAJOR 4
#define ROCTX_VERSION_MINOR 1

typedef uint64_t roctx_range_id_t;

TUTTI_IDLE(uint32_t, roctx_version_major, ROCTX_VERSION_MAJOR, void)
TUTTI_IDLE(uint32_t, roctx_version_minor, ROCTX_VERSION_MINOR, void)
TUTTI_IDLE(void, roctxMarkA, , const char* TUTTI_UNUSED(text))
TUTTI_IDLE(int, roctxRangePushA, 0, const char* TUTTI_UNUSED(text))
TUTTI_IDLE(int, roctxRangePop, 0, void)
TUTTI_IDLE(roctx_range_id_t, roctxRangeStartA, 0, const char* TUTTI_UNUSED(text))
TUTTI_IDLE(void, roctxRangeStop, , roctx_range_id_t TUTTI_UNUSED(range))

#define roctxMark roctxMarkA
#define roctxRangePush roctxRangePushA
#define roctxRangeStart roctxRangeStartA
