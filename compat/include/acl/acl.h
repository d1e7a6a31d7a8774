/* Tutti's stand-in for ACL. */
#ifndef TUTTI_COMPAT_ACL_H
#define TUTTI_COMPAT_ACL_H

#include <acl/acl_rt.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

aclError aclInit(const char* config_file);
aclError aclFinalize(void);
const char* aclGetRecentErrMsg(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
