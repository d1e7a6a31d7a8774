#include <acl/acl.h>
#include <acl/acl_prof.h>

#include <array>

#include "compat/support.hpp"

namespace tutti::test {
namespace {

TEST(Acl, InitialisesOnceAndFollowsContexts) {
  EXPECT_OK(aclInit(nullptr));
  EXPECT_EQ(aclInit(nullptr), ACL_ERROR_REPEAT_INITIALIZE);
  int32_t device = -1;
  std::array<aclrtContext, 2> contexts{};
  EXPECT_EQ(aclrtGetDevice(&device), ACL_ERROR_RT_CONTEXT_NULL);
  EXPECT_EQ(aclrtSetDevice(8), ACL_ERROR_RT_INVALID_DEVICEID);
  EXPECT_THAT(aclGetRecentErrMsg(), testing::HasSubstr("TUTTI_HOST_DEVICES"));
  EXPECT_OK(aclrtSetDevice(5));
  EXPECT_OK(aclrtGetCurrentContext(contexts.data()));
  EXPECT_OK(aclrtCreateContext(&contexts[1], 2));
  in_parallel(2, [&](int index) {
    int32_t found = -1;
    EXPECT_OK(aclrtSetCurrentContext(contexts[index]));
    EXPECT_OK(aclrtGetDevice(&found));
    EXPECT_EQ(found, index == 0 ? 5 : 2);
  });
  EXPECT_OK(aclrtDestroyContext(contexts[1]));
  EXPECT_NE(aclrtSetCurrentContext(contexts[1]), ACL_SUCCESS);
  EXPECT_OK(aclFinalize());
  EXPECT_EQ(aclFloatToFloat16(-2.5F), 0xc100);
  EXPECT_EQ(aclFloat16ToFloat(0x3e00), 1.5F);
}

TEST(Acl, KeepsCopiesWithinTheStatedRoom) {
  void* memory = nullptr;
  std::array<char, 9> host{};
  EXPECT_OK(aclrtMalloc(&memory, 8, ACL_MEM_MALLOC_HUGE_ONLY));
  EXPECT_EQ(aclrtMemset(memory, 7, 1, 8), ACL_ERROR_INVALID_PARAM);
  EXPECT_EQ(aclrtMemcpy(memory, 9, host.data(), 9, ACL_MEMCPY_HOST_TO_DEVICE), ACL_ERROR_INVALID_PARAM);
  EXPECT_OK(aclrtMemsetAsync(memory, 8, 'a', 8, nullptr));
  EXPECT_OK(aclrtMemcpyAsync(host.data(), 9, memory, 8, ACL_MEMCPY_DEVICE_TO_HOST, nullptr));
  EXPECT_OK(aclrtSynchronizeDevice());
  EXPECT_STREQ(host.data(), "aaaaaaaa");
  EXPECT_OK(aclrtFree(memory));
  EXPECT_EQ(aclrtFree(memory), ACL_ERROR_INVALID_PARAM);
}

TEST(Acl, WaitsForAnEventThatIsRecordedLater) {
  std::array<aclrtStream, 2> streams{};
  aclrtEvent event = nullptr;
  for (aclrtStream& stream : streams) EXPECT_OK(aclrtCreateStream(&stream));
  EXPECT_OK(aclrtCreateEventWithFlag(&event, ACL_EVENT_SYNC));
  for (int round = 0; round < 2; ++round) {
    aclrtStreamStatus status = ACL_STREAM_STATUS_COMPLETE;
    EXPECT_OK(aclrtStreamWaitEvent(streams[0], event));
    EXPECT_OK(aclrtResetEvent(event, streams[0]));
    EXPECT_EQ(aclrtSynchronizeStreamWithTimeout(streams[0], 20), ACL_ERROR_RT_STREAM_SYNC_TIMEOUT);
    EXPECT_OK(aclrtStreamQuery(streams[0], &status));
    EXPECT_EQ(status, ACL_STREAM_STATUS_NOT_READY);
    void* unrelated = nullptr;
    EXPECT_OK(aclrtMallocHost(&unrelated, 1));
    EXPECT_OK(aclrtFreeHost(unrelated));
    EXPECT_OK(aclrtRecordEvent(event, streams[1]));
    EXPECT_OK(aclrtSynchronizeStream(streams[0]));
    EXPECT_OK(aclrtSynchronizeStreamWithTimeout(streams[0], 0));
  }
  EXPECT_OK(aclrtDestroyEvent(event));
  for (aclrtStream stream : streams) EXPECT_OK(aclrtDestroyStream(stream));
}

TEST(Acl, MapsTheSamePagesTwice) {
  aclrtPhysicalMemProp properties{};
  std::size_t step = 0;
  void* addresses = nullptr;
  aclrtDrvMemHandle pages = nullptr;
  EXPECT_OK(aclrtMemGetAllocationGranularity(&properties, ACL_RT_MEM_ALLOC_GRANULARITY_MINIMUM, &step));
  EXPECT_OK(aclrtReserveMemAddress(&addresses, 3 * step, 0, nullptr, 0));
  EXPECT_OK(aclrtMallocPhysical(&pages, step, &properties, 0));
  char* const first = static_cast<char*>(addresses);
  EXPECT_EQ(aclrtMapMem(first + 3 * step, step, 0, pages, 0), ACL_ERROR_INVALID_PARAM);
  EXPECT_EQ(aclrtMapMem(first, 2 * step, 0, pages, 0), ACL_ERROR_INVALID_PARAM);
  for (char* place : {first, first + step}) EXPECT_OK(aclrtMapMem(place, step, 0, pages, 0));
  EXPECT_NE(aclrtMapMem(first, step, 0, pages, 0), ACL_SUCCESS);
  EXPECT_OK(aclrtFreePhysical(pages));

  EXPECT_OK(aclrtMemset(first + step - 1, 2, 'x', 2));
  EXPECT_THAT(std::string(first, 2), testing::ElementsAre('x', 0));
  EXPECT_EQ(aclrtMemset(first + 2 * step - 1, 2, 0, 2), ACL_ERROR_INVALID_PARAM);
  EXPECT_EQ(aclrtReleaseMemAddress(addresses), ACL_ERROR_INVALID_PARAM);
  for (char* place : {first, first + step}) EXPECT_OK(aclrtUnmapMem(place));
  EXPECT_OK(aclrtReleaseMemAddress(addresses));
}

TEST(Acl, LetsAProgramAskForAProfile) {
  uint32_t device = 0;
  EXPECT_OK(aclprofInit(".", 1));
  aclprofConfig* const config =
      aclprofCreateConfig(&device, 1, ACL_AICORE_PIPE_UTILIZATION, nullptr, ACL_PROF_HCCL_TRACE);
  EXPECT_OK(aclprofStart(config));
  EXPECT_OK(aclprofStop(config));
  EXPECT_OK(aclprofDestroyConfig(config));
  EXPECT_NE(aclprofStart(config), ACL_SUCCESS);
  EXPECT_OK(aclprofFinalize());
}

}  // namespace
}  // namespace tutti::test
