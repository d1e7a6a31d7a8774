/* Tutti's stand-in for this header. */
#pragma once

#include <rccl/rccl.h>
