"""`tutti mpi` on programs from packages, beside their plain runs."""

import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
from conftest import shell
from mpi_jobs import MPIS, Mpi, calls_in, needs, taken

on_both = pytest.mark.parametrize("mpi", MPIS.values(), ids=MPIS)
OPEN_MPI = MPIS["openmpi"]
SCALAPACK = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), "scalapack")
MPI4PY = "mpi4py==4.1.2"


def slow(test):
    wanted = pytest.mark.skipif("TEST_MPI_PROGRAMS" not in os.environ, reason="run `make test-mpi-programs`")
    return wanted(pytest.mark.timeout(900)(test))


@pytest.fixture(autouse=True)
def _one_thread(_user_environment, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def compare(mpi, ranks, program, results_in, share):
    """At least that share of the calls on several ranks must be taken."""
    plain = results_in(mpi.run_plain(ranks, program))
    result = mpi.run(ranks, program)
    assert plain
    assert results_in(result) == plain
    calls = calls_in(result)
    among_several = sum(count for (_, outcome), count in calls.items() if "one rank" not in outcome)
    print(f"{program} on {mpi.name}: {taken(calls)} of {among_several} calls taken")
    assert taken(calls) > share * among_several
    return plain


def scalapack(mpi, ranks, name, data):
    program = SCALAPACK / f"{mpi.name}-tests" / name
    needs(program)
    text = program.with_name(data).read_text()
    # ScaLAPACK 2.2.1's estimate of the condition reads memory that it has not written, and may hang.
    text = re.sub(r"T(\s+\(T or F\) Test Cond)", r"F\1", text)
    if ranks == 2:
        text = re.sub(
            r".*(\tnumber of process grids.*\n).*(\tvalues of P\n).*(\tvalues of Q)",
            r"2\g<1>1 2\g<2>2 1\g<3>",
            text,
        )
    Path(data).write_text(text)
    verdicts = compare(
        mpi, ranks, program, lambda result: re.findall(r"\b(?:PASSED|FAILED)\b", result.stdout), 0.3
    )
    assert "PASSED" in verdicts


@on_both
@pytest.mark.parametrize(("name", "data"), [("xdlu", "LU.dat"), ("xzqr", "QR.dat")])
def test_scalapack(mpi, name, data):
    scalapack(mpi, 2, name, data)


@slow
@pytest.mark.parametrize("precision", "sdcz")
@pytest.mark.parametrize("name", ["lu", "llt", "qr", "inv", "hrd", "trd", "brd", "ls"])
def test_scalapack_on_four_ranks(precision, name):
    scalapack(OPEN_MPI, 4, f"x{precision}{name}", f"{name.upper()}.dat")


def test_hpcc():
    needs("hpcc")
    text = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt").read_text()
    Path("hpccinf.txt").write_text(re.sub(r"1000( +Ns)", r"300\1", re.sub(r"2( +Ps)", r"1\1", text)))

    def verdicts(_result):
        report = Path("hpccoutf.txt").read_text()
        Path("hpccoutf.txt").unlink()
        return re.findall(
            r"^(?:Success|\w*_Errors|\w*_maxErr|PTRANS_residual|HPL_RnormI)=.*", report, re.MULTILINE
        )

    assert "Success=1" in compare(OPEN_MPI, 2, "hpcc", verdicts, 0.3)


@slow
@pytest.mark.parametrize("example", ["melt", "peptide"])
def test_lammps(example):
    shutil.copytree(f"/usr/share/lammps/examples/{example}", ".", dirs_exist_ok=True)
    # The rows of thermodynamic output, in either of its two forms.
    rows = re.compile(r"^ +\d+(?: +-?[\d.]+){5} *$|^TotEng .*", re.MULTILINE)
    compare(OPEN_MPI, 2, f"lmp -log none -in in.{example}", lambda result: rows.findall(result.stdout), 0.9)


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    def with_packages(packages):
        place = tmp_path_factory.mktemp("venv")
        shell(f"{sys.executable} -m venv {place} && {place}/bin/pip install -q {packages}")
        return place

    return with_packages


@pytest.fixture(scope="module")
def mpi4py_tests(environment):
    place = environment("wheel")
    shell(f"bin/pip download -q --no-deps --no-binary mpi4py {MPI4PY} && tar xf mpi4py-*.tar.gz", cwd=place)
    return next(place.glob("mpi4py-*/test"))


def intel_mpi(place):
    settings = f"I_MPI_FABRICS=shm I_MPI_HYDRA_BOOTSTRAP=fork LD_LIBRARY_PATH={place}/lib"
    return Mpi("intel", f"env {settings} timeout 400 {place}/bin/mpiexec -localhost 127.0.0.1")


@slow
@pytest.mark.parametrize("name", ["openmpi", "mpich", "intel"])
def test_mpi4py(name, environment, mpi4py_tests, monkeypatch):
    place = environment(f"numpy {MPI4PY} {'impi-rt' if name == 'intel' else ''}")
    mpi = MPIS.get(name) or intel_mpi(place)
    if name == "mpich":
        # Debian gives the library another name than the wheel asks for.
        Path("libmpi.so.12").symlink_to(SCALAPACK.with_name("libmpich.so.12"))
        monkeypatch.setenv("LD_LIBRARY_PATH", str(Path.cwd()))
        monkeypatch.setenv("MPI4PY_LIBMPI", "libmpi.so.12")
    program = f"{place}/bin/python {mpi4py_tests}/main.py -q -i 'test_cco_(buf|obj|vec)'"
    verdicts = compare(
        mpi, 2, program, lambda result: sorted(re.findall(r"Ran \d+ tests|OK|FAILED", result.stderr)), 0.5
    )
    assert "FAILED" not in verdicts


@slow
def test_intel_mpi_benchmarks(environment):
    """They time calls but check no results, so they only have to finish each size."""
    place = environment("impi-rt")
    names = "Allreduce Reduce Reduce_scatter Bcast {Allgather,Gather,Scatter,Alltoall}{,v}"
    program = f"{place}/bin/IMB-MPI1 -iter 100 -iter_policy off -msglog 2:20 {names}"
    compare(
        intel_mpi(place),
        2,
        program,
        lambda result: re.findall(r"^ +(\d+) +100 ", result.stdout, re.MULTILINE),
        0.9,
    )
