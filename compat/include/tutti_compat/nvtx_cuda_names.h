/* NVTX's names for the objects of CUDA's runtime and of its driver. Their handles are all pointers. */
#ifndef TUTTI_COMPAT_NVTX_CUDA_NAMES_H
#define TUTTI_COMPAT_NVTX_CUDA_NAMES_H

#include <cuda.h>
#include <nvtx3/nvToolsExt.h>

TUTTI_NVTX_TEXT(void, nvtxNameCudaDevice, , int TUTTI_UNUSED(device), )
TUTTI_NVTX_TEXT(void, nvtxNameCudaStream, , const void* TUTTI_UNUSED(handle), )
TUTTI_NVTX_TEXT(void, nvtxNameCudaEvent, , const void* TUTTI_UNUSED(handle), )
TUTTI_NVTX_TEXT(void, nvtxNameCuDevice, , int TUTTI_UNUSED(device), )
TUTTI_NVTX_TEXT(void, nvtxNameCuContext, , const void* TUTTI_UNUSED(handle), )
TUTTI_NVTX_TEXT(void, nvtxNameCuStream, , const void* TUTTI_UNUSED(handle), )
TUTTI_NVTX_TEXT(void, nvtxNameCuEvent, , const void* TUTTI_UNUSED(handle), )

#define nvtxNameCudaDevice TUTTI_NVTX_DEFAULT(nvtxNameCudaDevice)
#define nvtxNameCudaStream TUTTI_NVTX_DEFAULT(nvtxNameCudaStream)
#define nvtxNameCudaEvent TUTTI_NVTX_DEFAULT(nvtxNameCudaEvent)
#define nvtxNameCuDevice TUTTI_NVTX_DEFAULT(nvtxNameCuDevice)
#define nvtxNameCuContext TUTTI_NVTX_DEFAULT(nvtxNameCuContext)
#define nvtxNameCuStream TUTTI_NVTX_DEFAULT(nvtxNameCuStream)
#define nvtxNameCuEvent TUTTI_NVTX_DEFAULT(nvtxNameCuEvent)

#endif
