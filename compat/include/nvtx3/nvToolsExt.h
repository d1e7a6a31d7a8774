/* Tutti's stand-in for NVTX, which behaves as NVTX does when no profiler is attached. */
#pragma once

#include <tutti_compat/idle_functions.h>

#define NVTX_VERSION 3
#define NVTX_SUCCESS 0
#define NVTX_FAIL 1
#define NVTX_NO_PUSH_POP_TRACKING (-2)
#define NVTX_EVENT_ATTRIB_STRUCT_SIZE ((uint16_t)sizeof(nvtxEventAttributes_t))

typedef uint64_t nvtxRangeId_t;
typedef struct nvtxDomainRegistration_st* nvtxDomainHandle_t;
typedef struct nvtxStringRegistration_st* nvtxStringHandle_t;

typedef enum nvtxColorType_t { NVTX_COLOR_UNKNOWN, NVTX_COLOR_ARGB } nvtxColorType_t;

typedef enum nvtxMessageType_t {
  NVTX_MESSAGE_UNKNOWN,
  NVTX_MESSAGE_TYPE_ASCII,
  NVTX_MESSAGE_TYPE_UNICODE,
  NVTX_MESSAGE_TYPE_REGISTERED
} nvtxMessageType_t;

typedef enum nvtxPayloadType_t {
  NVTX_PAYLOAD_UNKNOWN,
  NVTX_PAYLOAD_TYPE_UNSIGNED_INT64,
  NVTX_PAYLOAD_TYPE_INT64,
  NVTX_PAYLOAD_TYPE_DOUBLE,
  NVTX_PAYLOAD_TYPE_UNSIGNED_INT32,
  NVTX_PAYLOAD_TYPE_INT32,
  NVTX_PAYLOAD_TYPE_FLOAT
} nvtxPayloadType_t;

typedef union nvtxMessageValue_t {
  const char* ascii;
  const wchar_t* unicode;
  nvtxStringHandle_t registered;
} nvtxMessageValue_t;

typedef struct nvtxEventAttributes_v2 {
  uint16_t version;
  uint16_t size;
  uint32_t category;
  int32_t colorType;
  uint32_t color;
  int32_t payloadType;
  int32_t reserved0;
  union payload_t {
    uint64_t ullValue;
    int64_t llValue;
    double dValue;
    uint32_t uiValue;
    int32_t iValue;
    float fValue;
  } payload;
  int32_t messageType;
  nvtxMessageValue_t message;
} nvtxEventAttributes_v2, nvtxEventAttributes_t;

#define TUTTI_NVTX_DOMAIN nvtxDomainHandle_t TUTTI_UNUSED(domain)
#define TUTTI_NVTX_EVENT const nvtxEventAttributes_t* TUTTI_UNUSED(event)

/* The function for narrow text and the one for wide text, which follows the other parameters. */
#define TUTTI_NVTX_TEXT(Result, name, result, ...)                                \
  TUTTI_IDLE(Result, name##A, result, __VA_ARGS__ const char* TUTTI_UNUSED(text)) \
  TUTTI_IDLE(Result, name##W, result, __VA_ARGS__ const wchar_t* TUTTI_UNUSED(text))

TUTTI_IDLE(void, nvtxInitialize, , const void* TUTTI_UNUSED(reserved))
TUTTI_IDLE(void, nvtxMarkEx, , TUTTI_NVTX_EVENT)
TUTTI_IDLE(int, nvtxRangePushEx, NVTX_NO_PUSH_POP_TRACKING, TUTTI_NVTX_EVENT)
TUTTI_IDLE(int, nvtxRangePop, NVTX_NO_PUSH_POP_TRACKING, void)
TUTTI_IDLE(nvtxRangeId_t, nvtxRangeStartEx, 0, TUTTI_NVTX_EVENT)
TUTTI_IDLE(void, nvtxRangeEnd, , nvtxRangeId_t TUTTI_UNUSED(range))
TUTTI_NVTX_TEXT(void, nvtxMark, , )
TUTTI_NVTX_TEXT(int, nvtxRangePush, NVTX_NO_PUSH_POP_TRACKING, )
TUTTI_NVTX_TEXT(nvtxRangeId_t, nvtxRangeStart, 0, )
TUTTI_NVTX_TEXT(void, nvtxNameCategory, , uint32_t TUTTI_UNUSED(category), )
TUTTI_NVTX_TEXT(void, nvtxNameOsThread, , uint32_t TUTTI_UNUSED(thread), )

TUTTI_IDLE(void, nvtxDomainDestroy, , TUTTI_NVTX_DOMAIN)
TUTTI_IDLE(void, nvtxDomainMarkEx, , TUTTI_NVTX_DOMAIN, TUTTI_NVTX_EVENT)
TUTTI_IDLE(int, nvtxDomainRangePushEx, NVTX_NO_PUSH_POP_TRACKING, TUTTI_NVTX_DOMAIN, TUTTI_NVTX_EVENT)
TUTTI_IDLE(int, nvtxDomainRangePop, NVTX_NO_PUSH_POP_TRACKING, TUTTI_NVTX_DOMAIN)
TUTTI_IDLE(nvtxRangeId_t, nvtxDomainRangeStartEx, 0, TUTTI_NVTX_DOMAIN, TUTTI_NVTX_EVENT)
TUTTI_IDLE(void, nvtxDomainRangeEnd, , TUTTI_NVTX_DOMAIN, nvtxRangeId_t TUTTI_UNUSED(range))
TUTTI_NVTX_TEXT(nvtxDomainHandle_t, nvtxDomainCreate, NULL, )
TUTTI_NVTX_TEXT(nvtxStringHandle_t, nvtxDomainRegisterString, NULL, TUTTI_NVTX_DOMAIN, )
TUTTI_NVTX_TEXT(void, nvtxDomainNameCategory, , TUTTI_NVTX_DOMAIN, uint32_t TUTTI_UNUSED(category), )

#ifdef UNICODE
#define TUTTI_NVTX_DEFAULT(name) name##W
#else
#define TUTTI_NVTX_DEFAULT(name) name##A
#endif
#define nvtxMark TUTTI_NVTX_DEFAULT(nvtxMark)
#define nvtxRangePush TUTTI_NVTX_DEFAULT(nvtxRangePush)
#define nvtxRangeStart TUTTI_NVTX_DEFAULT(nvtxRangeStart)
#define nvtxNameCategory TUTTI_NVTX_DEFAULT(nvtxNameCategory)
#define nvtxNameOsThread TUTTI_NVTX_DEFAULT(nvtxNameOsThread)
#define nvtxDomainCreate TUTTI_NVTX_DEFAULT(nvtxDomainCreate)
#define nvtxDomainRegisterString TUTTI_NVTX_DEFAULT(nvtxDomainRegisterString)
#define nvtxDomainNameCategory TUTTI_NVTX_DEFAULT(nvtxDomainNameCategory)
