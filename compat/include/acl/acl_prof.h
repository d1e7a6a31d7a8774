/* Tutti's stand-in for ACL's profiler. Programs link, but no profile is taken. */
#ifndef TUTTI_COMPAT_ACL_PROF_H
#define TUTTI_COMPAT_ACL_PROF_H

#include <acl/acl_base.h>

#define ACL_PROF_ACL_API 0x1
#define ACL_PROF_TASK_TIME 0x2
#define ACL_PROF_AICORE_METRICS 0x4
#define ACL_PROF_AICPU 0x8
#define ACL_PROF_HCCL_TRACE 0x20
#define ACL_PROF_MSPROFTX 0x80
#define ACL_PROF_RUNTIME_API 0x100

typedef enum aclprofAicoreMetrics { ACL_AICORE_PIPE_UTILIZATION = 1 } aclprofAicoreMetrics;
typedef struct aclprofConfig aclprofConfig;
typedef struct aclprofAicoreEvents aclprofAicoreEvents;

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

aclError aclprofInit(const char* folder, size_t length);
aclError aclprofFinalize(void);
aclprofConfig* aclprofCreateConfig(uint32_t* devices, uint32_t count, aclprofAicoreMetrics metrics,
                                   const aclprofAicoreEvents* events, uint64_t mask);
aclError aclprofDestroyConfig(const aclprofConfig* config);
aclError aclprofStart(const aclprofConfig* config);
aclError aclprofStop(const aclprofConfig* config);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
