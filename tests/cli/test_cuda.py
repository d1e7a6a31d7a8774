"""The GPU kernels as nvcc has compiled them, and the installed files that use them."""

import re
import shutil

import pytest
from conftest import BUILD, SOURCE, shell

JOBS = (SOURCE / "src/cuda/kernels/jobs.hpp").read_text()
KERNELS = ["run", *re.findall(r"^  KERNEL\((\w+),", JOBS, re.MULTILINE)]
BUILD_EXAMPLE = f"nvcc -std=c++20 {SOURCE}/examples/on_gpu.cpp $(pkg-config --cflags --libs tutti) -o on_gpu"

pytestmark = pytest.mark.usefixtures("fake_gpu")


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_every_kernel_stays_in_registers(architecture):
    found = re.findall(
        rf"entry function '(\w+)' for '{architecture}'.*?(\d+) bytes stack frame, (\d+) bytes spill stores"
        r".*?Used (\d+) registers",
        (BUILD / "gpu_kernels/report.txt").read_text(),
        re.DOTALL,
    )
    assert sorted(name for name, *_ in found) == sorted(KERNELS)
    for name, stack, spills, registers in found:
        assert (stack, spills) == ("0", "0"), name
        # Two blocks then fit a multiprocessor.
        assert int(registers) <= 128, name


def test_every_kernel_loads_16_bytes_and_rounds_like_a_processor():
    (ptx,) = (BUILD / "gpu_kernels").glob("*.ptx")
    bodies = dict(re.findall(r"\.entry (\w+)\((.*?)\n}\n", ptx.read_text(), re.DOTALL))
    assert sorted(bodies) == sorted(KERNELS)
    wide = r"(\.global)?(\.nc)?\.(v4\.[a-z]32|v2\.[a-z]64)"
    for name, body in bodies.items():
        assert re.search(rf"\bld{wide}", body), name
        # A quantized vector is narrower than its source.
        assert name.startswith("quantize") or re.search(rf"\bst{wide}", body), name
        if name == "run":
            # Peers write its data while it runs, so none may come from the cache for constant data.
            assert ".nc." not in body
            # nvcc's division of 128-bit integers starts from an estimate, and then corrects it.
            body = body.replace("rcp.approx.f32", "")
        # An addition or a product with no rounding mode may still be fused.
        assert not re.search(r"\b(fma|mad)\.\w+\.f|\b(add|mul)\.f(32|64)|\.ftz|\.approx|div\.full", body), (
            name
        )


def test_the_examples_link_against_the_real_runtime(prefix, monkeypatch):
    monkeypatch.delenv("NVCC_APPEND_FLAGS")
    place = prefix / "lib/tutti/cuda"
    shell(BUILD_EXAMPLE)
    shell(f"nvcc {SOURCE}/examples/nccl_on_one_gpu.cpp -I{place}/include -L{place}/lib -lnccl")


def test_nccl_for_gpus_exports_what_the_stand_in_does_and_needs_no_stand_in(prefix):
    def symbols(folder):
        return set(
            shell(f"nm -D --defined-only -j {prefix}/lib/tutti/{folder}/lib/libnccl.so.2").stdout.split()
        )

    assert symbols("cuda") == {name for name in symbols("compat") if re.match("p?(n|ms)ccl|_Z12nccl", name)}
    assert "compat" not in shell(f"ldd {prefix}/lib/tutti/cuda/lib/libnccl.so.2").stdout


def test_a_missing_driver_or_kernel_file_is_named(prefix, tmp_path, monkeypatch):
    shell(BUILD_EXAMPLE)
    (tmp_path / "bare").mkdir()
    shutil.copy(prefix / "lib/libtutti.so.0", "bare")
    assert "with nvcc on PATH" in shell("LD_LIBRARY_PATH=bare:$LD_LIBRARY_PATH ./on_gpu", status=1).stderr
    if "libcuda.so.1" in shell("/sbin/ldconfig -p").stdout:
        return
    monkeypatch.delenv("LD_LIBRARY_PATH")
    assert "driver cannot be loaded" in shell(f"{BUILD}/bin/gpu_all_reduce", status=1).stderr


def test_the_bundle_runs_after_it_is_moved():
    shell(f"{SOURCE}/scripts/gpu-bundle {BUILD} first && mv first moved")
    assert str(BUILD) not in shell("LD_LIBRARY_PATH=moved/lib ldd moved/bin/*").stdout
    printed = shell(f"GPU_TESTS='*NothingElse/2' {SOURCE}/scripts/test-gpu moved 1").stdout
    assert re.search(r"^ok .*NothingElse/2\n2 threads(.*\n){5}.*target of 70%.*\n2 processes", printed)
    assert re.search(r"\n0 failed; .* the target\n$", printed)
    assert "no test" in shell(f"GPU_TESTS=None {SOURCE}/scripts/test-gpu moved 1", status=1).stdout
