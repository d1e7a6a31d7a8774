"""Installing the package, in clean environments."""

import inspect
import os
import re
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
import tutticcl
from conftest import SOURCE, run, run_script

WHEEL = os.environ.get("WHEEL_UNDER_TEST")
needs_wheel = pytest.mark.skipif(not WHEEL, reason="`make test` builds the wheel and names it")
LOSS = 0.7612  # What examples/train.py reaches on Gloo.


def install_and_run_the_main_job(requirement):
    run(sys.executable, "-m", "venv", "clean")
    run("clean/bin/pip", "install", "-q", requirement)
    assert set(re.findall(r"^(\w+)==", run("clean/bin/pip", "list", "--format=freeze").stdout, re.M)) <= {
        "numpy",
        "pip",
        "setuptools",
        "tutticcl",
    }
    printed = run(
        "clean/bin/tutti", "run", "-n", "4", "--", "clean/bin/python", SOURCE / "examples" / "average.py"
    )
    assert printed.stdout == "average 1.5\n"
    run("mpicxx.openmpi", SOURCE / "examples" / "pi_with_mpi.cpp", "-o", "pi")
    mpirun = (
        "mpirun.openmpi --allow-run-as-root --oversubscribe --mca plm isolated --mca oob_tcp_if_include lo"
    )
    on_one_host = "--mca pml ob1 --mca btl self,vader -n 2"
    summary = run(*f"{mpirun} {on_one_host} clean/bin/tutti mpi --summary ./pi".split()).stderr
    assert "took 4 of 4" in summary
    python = ["clean/bin/python", SOURCE / "examples" / "nccl_ctypes.py"]
    assert run("clean/bin/tutti", "run", "--compat", "-n", "1", "--", *python).stdout == "[111, 111, 111]\n"
    assert "0 OK" in run("clean/bin/python", "-m", "tutticcl", "bench", "all_reduce", "-e", "64").stdout
    build_and_run = f"nvcc {SOURCE}/examples/nccl_kernels.cu -lnccl && ./a.out"
    printed = run("clean/bin/tutti", "run", "--compat", "-n", "1", "--", "sh", "-c", build_and_run)
    assert printed.stdout == "the total is 2997000\n"

    # The environment borrows torch, behind its own packages.
    (packages,) = Path("clean/lib").glob("*/site-packages")
    (packages / "torch.pth").write_text(sysconfig.get_path("purelib"))
    train = f"import runpy, tutticcl; runpy.run_path('{SOURCE}/examples/train.py'); print(tutticcl.__file__)"
    lines = run(
        "clean/bin/tutti", "run", "-n", "2", "--", "clean/bin/python", "-c", train
    ).stdout.splitlines()
    assert lines.count(str(packages.resolve() / "tutticcl/__init__.py")) == 2
    assert [float(line.split()[1]) for line in lines if line.startswith("loss")] == [
        pytest.approx(LOSS, abs=1e-3)
    ]


@needs_wheel
def test_the_wheel_works_by_itself():
    assert re.search(r"-cp312-abi3-manylinux" if sys.version_info >= (3, 12) else "-manylinux", WHEEL)
    install_and_run_the_main_job(WHEEL)
    (package,) = Path("clean/lib").glob("*/site-packages/tutticcl")
    linked = run("ldd", package / "bin" / "tutti", *package.glob("_core*.so")).stdout
    from_system = {
        name for name, path in re.findall(r"(\w[^.\s]*)\S* => (\S+)", linked) if "site-packages" not in path
    }
    assert from_system <= {"libc", "libm", "libgcc_s", "libstdc++", "libz"}
    names = zipfile.ZipFile(WHEEL).namelist()
    assert [name for name in names if re.search("libtutti[.-]", name)] == ["tutticcl/lib/libtutti.so.0"]
    assert {"tutticcl/py.typed", "tutticcl/_core.pyi"} <= set(names)


@needs_wheel
def test_torch_loads_after_a_package_that_was_built_from_source():
    (unrepaired,) = SOURCE.glob(f"build/wheel-{sys.implementation.cache_tag}/plain/*.whl")
    zipfile.ZipFile(unrepaired).extractall(".")
    printed = run_script("import tutticcl, torch; print(tutticcl._core.__file__)").stdout
    assert printed.startswith(str(Path.cwd()))


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_git_url_installs():
    install_and_run_the_main_job(f"git+file://{SOURCE}")


def test_a_source_install_names_the_packages_that_it_lacks():
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("hwy", "CLI11")]
    assert (
        "apt-get install libhwy-dev libcli11-dev\n"
        in run("cmake", "-S", SOURCE, "-B", ".", *hidden, status=1).stderr
    )


def test_ranks_get_the_default_for_a_broken_pipe():
    assert run("tutti", "run", "-n", "1", "--", "sh", "-c", "yes | head -n 1").stderr == ""


def test_everything_public_has_a_docstring():
    public = [getattr(module, name) for module in (tutticcl, tutticcl.groups) for name in module.__all__]
    classes = [kind for kind in public if inspect.isclass(kind)]
    methods = [
        member
        for kind in classes
        for name, member in inspect.getmembers(kind, inspect.isfunction)
        if not name.startswith("_")
    ]
    assert [
        item for item in (*classes, *filter(inspect.isfunction, public), *methods) if not item.__doc__
    ] == []


def test_importing_one_loads_nothing_of_the_other():
    run_script("import sys, tutticcl; assert 'torch' not in sys.modules")
    run_script("""
        import sys, torch
        ours = sorted(name for name in sys.modules if "tutti" in name)
        assert ours == ["tutticcl_entry", "tutticcl_entry.backend", "tutticcl_entry.flight_recorder"]
        assert "libtutti" not in open("/proc/self/maps").read()
        assert "tutti" in torch.distributed.Backend.backend_list
    """)


def test_a_fault_in_registration_cannot_break_torch():
    printed = run_script("import torch; print('imported')", TUTTI_REPLACE_GLOO="yes")
    assert printed.stdout == "imported\n"
    assert "must be 0 or 1" in printed.stderr


@pytest.mark.parametrize(("imports", "autoload"), [("tutticcl.torch, torch", "1"), ("torch, tutticcl", "0")])
def test_importing_the_package_registers_the_backend(imports, autoload):
    run_script(
        f"import {imports}; assert 'tutti' in torch.distributed.Backend.backend_list",
        TORCH_DEVICE_BACKEND_AUTOLOAD=autoload,
    )
