/* Tutti's stand-in for this header. */
#pragma once

#include <hccl/hccl.h>
