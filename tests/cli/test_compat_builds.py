"""The drop-in's compilers, and the build systems that look for a vendor's toolkit."""

import re
from pathlib import Path

import pytest
from conftest import is_public, shell

KERNEL = """
#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#endif
extern __device__ int step;
__device__ int scaled(int value);
__global__ void fill(int* out) { out[threadIdx.x] = scaled(threadIdx.x) + step; }
void launch(int* out) { fill<<<1, 3>>>(out); }
"""
HELPER = """
#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#endif
__device__ int step = 5;
__device__ int scaled(int value) { return value * 10 + blockDim.x; }
"""
MAIN = """
#include <nccl.h>
#include <cstdio>
#ifdef __HIP_PLATFORM_AMD__
#define cudaMallocManaged hipMallocManaged
#define cudaDeviceSynchronize hipDeviceSynchronize
#endif
void launch(int* out);
int main() {
  int *out, version;
  cudaMallocManaged(&out, 12);
  launch(out);
  const int status = cudaDeviceSynchronize() + ncclGetVersion(&version);
  printf("%d %d %d\\n", out[0], out[1], out[2]);
  return status;
}
"""
PRINTED = "8 18 28\n"


def write_sources(extension):
    Path(f"kernel.{extension}").write_text(KERNEL)
    Path(f"helper.{extension}").write_text(HELPER)
    Path("main.cpp").write_text(MAIN)


PROJECTS = {
    "language CUDA": (
        "cu",
        "",
        """project(user CXX CUDA)
        find_package(CUDAToolkit 12 REQUIRED)
        find_package(NCCL 2.27 REQUIRED)
        add_library(kernels STATIC kernel.cu helper.cu)
        set_target_properties(kernels PROPERTIES CUDA_SEPARABLE_COMPILATION ON CUDA_ARCHITECTURES native)
        add_executable(program main.cpp)
        target_link_libraries(program kernels NCCL::nccl CUDA::cudart_static CUDA::cuda_driver)""",
    ),
    "FindCUDA": (
        "cu",
        "",
        """project(user CXX)
        find_package(CUDA 11 REQUIRED)
        find_library(NCCL nccl REQUIRED)
        set(CUDA_SEPARABLE_COMPILATION ON)
        cuda_add_executable(program main.cpp kernel.cu helper.cu)
        target_link_libraries(program ${NCCL})""",
    ),
    "language HIP": (
        "cpp",
        "",
        """project(user CXX)
        list(APPEND CMAKE_MODULE_PATH $ENV{ROCM_PATH}/lib/cmake/hip)
        find_package(HIP MODULE REQUIRED)
        find_package(rccl REQUIRED)
        set_source_files_properties(kernel.cpp PROPERTIES HIP_SOURCE_PROPERTY_FORMAT 1)
        set_source_files_properties(helper.cpp PROPERTIES LANGUAGE HIP)
        hip_add_executable(program main.cpp kernel.cpp helper.cpp)
        target_link_libraries(program rccl)""",
    ),
    "hipcc for C++": (
        "cpp",
        "-DCMAKE_CXX_COMPILER=hipcc",
        """project(user CXX)
        find_package(hip 6 REQUIRED)
        find_package(rccl REQUIRED)
        add_executable(program main.cpp kernel.cpp helper.cpp)
        target_link_libraries(program hip::device roc::rccl)""",
    ),
}


@pytest.mark.parametrize("name", PROJECTS)
def test_cmake_needs_only_env_sh(sourced, name):
    extension, flags, project = PROJECTS[name]
    write_sources(extension)
    Path("CMakeLists.txt").write_text(f"cmake_minimum_required(VERSION 3.21)\n{project}\n")
    sourced(f"cmake -G Ninja -B build {flags} && ninja -C build")
    assert shell("build/program").stdout == PRINTED
    assert "/usr/local" not in shell("ldd build/program").stdout


def test_a_makefile_may_order_its_words_freely(sourced):
    write_sources("cu")
    Path("flags").write_bytes(
        b'\xef\xbb\xbf-gencode arch=compute_80,code=sm_80\r\n-Xcompiler "-Wall,-fPIC"\r\n'
    )
    Path("strict-c++").write_text('#!/bin/sh\nexec c++ -Wl,--as-needed "$@"\n')
    sourced(
        "chmod +x strict-c++ && nvcc --options-file flags -dc kernel.cu helper.cu -MD && "
        "nvcc -dlink kernel.o helper.o -o linked.o && nvcc -lib kernel.o helper.o linked.o -o libown.a && "
        "nvcc -ccbin ./strict-c++ -lnccl -lcublas -lnvToolsExt -L. -lown main.cpp"
    )
    assert shell("./a.out").stdout == PRINTED
    assert Path("kernel.d").read_text().startswith("kernel.o: kernel.cu")
    assert sourced("c++ main.cpp libown.a -lnccl -lcudart && ./a.out").stdout == PRINTED
    assert (
        sourced("c++ main.cpp libown.a $(pkg-config --cflags --libs nccl cudart) && ./a.out").stdout
        == PRINTED
    )


def test_the_version_has_the_form_that_scripts_parse(sourced):
    assert sourced(r"nvcc --version | grep release | sed 's/.*release //; s/,.*//'").stdout == "13.0\n"
    assert re.search(r", V13\.0\.\d+$", sourced("nvcc -V").stdout, re.MULTILINE)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("__global__ void k(int* a) { a[0] = unknown; }", "unknown"),
        ("__global__ void k(int*); void f() { k<<<1, 1>>>(0.5); }", "cannot convert"),
        ("__global__ void k(); void f() { k<<<1, 1>>(); }", "a launch must have the form"),
        (
            '__global__ void k(int* a) { asm("dp2a.lo.s32 %0, 1;" : "=r"(*a)); }',
            "PTX or GPU assembly `dp2a.lo",
        ),
        ("__global__ void k() { k<<<1, 1>>>(); }", "dynamic parallelism"),
        ("#include <cub/cub.cuh>", "does not have CUB"),
        ("#include <cublas_v2.h>", "does not have cuBLAS"),
    ],
)
def test_errors_name_the_line_and_the_cause(sourced, line, words):
    unused = 'inline __device__ void unused() { asm("wgmma.fence;"); }'
    lines = ["\ufeff__global__ void fine(int* a,", "  int b) {", "#pragma unroll", "*a = b; }", unused, line]
    Path("my kernel.cu").write_text("\r\n".join(lines))
    errors = sourced("LC_ALL=C nvcc -c 'my kernel.cu'", status=1).stderr
    assert "my kernel.cu:6" in errors
    assert words in errors
    assert "wgmma" not in errors


def test_branches_for_a_gpu_that_do_not_compile_give_way_to_the_others(sourced):
    body = "#if __CUDA_ARCH__ >= 900\n*out = __viaddmax_s32(1, 2, 0);\n#else\n*out = 3;\n#endif\n"
    Path("program.cu").write_text(
        f"#define T float\n#include <nccl.h>\n__global__ void k(int* out) {{\n{body}}}\n"
        "int main() { int out = 0; k<<<1, 1>>>(&out); cudaDeviceSynchronize(); return out; }\n"
    )
    errors = sourced("nvcc program.cu && ./a.out", status=3).stderr
    assert errors.startswith("program.cu: warning: the branches for -D__CUDA_ARCH__=900 do not compile")


def test_no_header_comes_from_a_real_toolkit(sourced, root):
    usable = [path for path in (root / "include").rglob("*.h*") if is_public(path)]
    for compiler in ("nvcc", "hipcc"):
        own = [
            path
            for path in usable
            if (compiler == "hipcc") == bool(re.search("hip|rccl|roc", str(path.relative_to(root))))
        ]
        Path("all.cu").write_text(
            "".join(f"#include <{path.relative_to(root / 'include')}>\n" for path in own)
        )
        sourced(f"{compiler} -std=c++11 -Wall -Wextra -Werror -fsyntax-only -MD -MF used -c all.cu")
        others = [name for name in Path("used").read_text().split() if not name.startswith(str(root))]
        assert [name for name in others if re.search("/usr/local|cuda|nccl|nvtx|/crt/", name)] == []
