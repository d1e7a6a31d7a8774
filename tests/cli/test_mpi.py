"""`tutti mpi` on our own programs in tests/mpi, built by each MPI's compiler."""

import json
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from conftest import SOURCE, shell
from mpi_jobs import MPIS, calls_in, needs, taken

pytestmark = pytest.mark.timeout(120)
on_both = pytest.mark.parametrize("mpi", MPIS.values(), ids=MPIS)
OPEN_MPI, MPICH = MPIS.values()


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")

    def built(mpi, source, flags=""):
        program = folder / f"{Path(source).stem}{flags}.{mpi.name}"
        if not program.exists():
            is_fortran = source.endswith(".F90")
            compiler = f"mpif90.{mpi.name}" if is_fortran else f"mpicxx.{mpi.name}"
            options = (
                "-ffree-line-length-0 -fallow-argument-mismatch"
                if is_fortran
                else "-std=c++20 -DOMPI_SKIP_MPICXX"
            )
            needs(compiler)
            shell(f"{compiler} {options} {flags} {SOURCE}/tests/mpi/{source} -o {program}")
        return program

    return built


@pytest.fixture
def scenario(build):
    def run(mpi, name, ranks=3, status=0, before=""):
        return mpi.run(ranks, f"{build(mpi, 'scenarios.cpp')} {name}", status, before)

    return run


def on_hosts(mpi, labels, program):
    ranks = " : ".join(f"-n 1 env TUTTI_HOST={label} tutti mpi --summary -- {program}" for label in labels)
    return shell(f"{mpi.launcher} {ranks}")


@pytest.mark.parametrize(
    ("mpi", "ranks", "flags"),
    [(OPEN_MPI, 5, ""), (OPEN_MPI, 2, "-DLARGE_COUNTS"), (MPICH, 3, "-DLARGE_COUNTS")],
)
def test_moves_of_any_datatypes(build, mpi, ranks, flags):
    calls = calls_in(mpi.run(ranks, build(mpi, "moves.cpp", flags)))
    assert len({name for name, outcome in calls if outcome == "taken"}) == 11
    assert {outcome for _, outcome in calls} <= {"taken", "left to MPI: it is faster for this copy"}
    assert taken(calls) > 0.8 * calls.total()


@pytest.mark.parametrize(
    ("mpi", "ranks", "flags"),
    [(OPEN_MPI, 5, ""), (OPEN_MPI, 2, "-DLARGE_COUNTS"), (MPICH, 3, "-DLARGE_COUNTS")],
)
def test_reductions_have_the_bits_of_the_fixed_order(build, mpi, ranks, flags):
    calls = calls_in(mpi.run(ranks, build(mpi, "reductions.cpp", flags)))
    assert len(calls) == 6
    assert taken(calls) == calls.total()


@pytest.mark.parametrize("source", ["moves.cpp", "reductions.cpp"])
def test_several_hosts(build, source, monkeypatch):
    monkeypatch.setenv("TUTTI_LOG", "info")
    result = on_hosts(OPEN_MPI, "abab", build(OPEN_MPI, source))
    assert "the hosts are 2x2" in result.stderr
    assert taken(calls_in(result)) > 1000


@pytest.mark.parametrize("labels", ["aaaaaaa", "abcab"])
def test_a_little_used_communicator_has_the_same_bits(build, labels):
    calls = calls_in(on_hosts(OPEN_MPI, labels, f"{build(OPEN_MPI, 'reductions.cpp')} unbacked"))
    assert {outcome for _, outcome in calls} == {
        "summed in Tutti's order over MPI: the communicator is little used"
    }


@on_both
def test_three_bindings_for_fortran_meet(build, mpi):
    program = build(mpi, "bindings.F90")
    ranks = " : ".join(
        f"-n 1 tutti mpi --summary -- {program} {each}" for each in ("header", "module", "f08")
    )
    calls = calls_in(shell(f"{mpi.launcher} {ranks}"))
    assert calls == {(f"MPI_{name}", "taken"): 3 for name in ("Allgather", "Allreduce", "Barrier")}


@on_both
@pytest.mark.parametrize(
    ("name", "ranks", "count"),
    [
        ("progress", 2, 10),
        ("constructors", 3, 25),
        ("short_lived", 2, 6000),
        ("finalize_callback", 2, 2),
        ("file", 2, 2),
        ("threads_with_groups", 2, 640),
        ("rare_datatypes", 3, 6),
        ("changing_lengths", 3, 9000),
    ],
)
def test_all_calls_are_taken(scenario, mpi, name, ranks, count):
    calls = calls_in(scenario(mpi, name, ranks))
    assert taken(calls) == calls.total() == count


@on_both
def test_threads_use_their_own_communicators_at_once(scenario, mpi):
    calls = calls_in(scenario(mpi, "threads", 2))
    assert 1500 <= taken(calls) <= calls.total() == 2400


@pytest.mark.parametrize(
    "variable", ["TUTTI_WAIT=sleepy", "TUTTI_TRANSPORT=tcp", "TUTTI_TRANSPORT=tcp TUTTI_TLS=secret"]
)
def test_messages_advance_in_other_waits(scenario, variable):
    assert taken(calls_in(scenario(OPEN_MPI, "progress", before=variable))) == 15


@on_both
def test_thousands_of_live_communicators(scenario, mpi):
    calls = calls_in(scenario(mpi, "long_lived", 2))
    # The first eight at once, and 24 busy ones from their 1,024th call.
    assert taken(calls) == 2 * (8 + 24 * 78)


def test_few_descriptors_mean_fewer_communicators(scenario):
    assert 0 < taken(calls_in(scenario(OPEN_MPI, "long_lived", 2, before="ulimit -n 120;"))) < 2 * 24 * 78


@on_both
def test_long_packed_copies_go_to_mpi_and_others_come_back(scenario, mpi):
    calls = calls_in(scenario(mpi, "packed_copies", 2))
    assert calls == {
        ("MPI_Bcast", "taken"): 2 * 44,
        ("MPI_Bcast", "left to MPI: it is faster for this copy"): 2 * 56,
    }


@on_both
def test_the_summary_says_why(scenario, mpi):
    assert calls_in(scenario(mpi, "left_to_mpi")) == {
        ("MPI_Allreduce", "taken"): 3,
        ("MPI_Allreduce", "left to MPI: the communicator has one rank"): 3,
        ("MPI_Allreduce", "left to MPI: an intercommunicator"): 3,
        ("MPI_Allreduce", "left to MPI: a user's operator, MPI_MINLOC or MPI_MAXLOC"): 3,
        ("MPI_Allreduce", "left to MPI: Tutti lacks this operator on this datatype"): 6,
    }


@on_both
def test_invalid_arguments_get_the_errors_of_mpi(scenario, mpi):
    assert taken(calls_in(scenario(mpi, "invalid", 2))) == 2


@on_both
def test_a_mismatch_ends_the_job(scenario, mpi):
    result = scenario(mpi, "mismatch", status=None)
    assert result.returncode != 0
    assert "rank 1 called all_reduce(count 5, f32, sum)" in result.stderr
    assert "unreachable" not in result.stdout


@on_both
def test_mismatches_reach_the_error_handler(scenario, mpi):
    printed = scenario(mpi, "handled_mismatches").stdout
    for text in [
        r"0: MPI_Allreduce: the ranks disagree.*rank 1 called all_reduce\(count 4, f32, max\)",
        r"1: MPI_Scan: the ranks disagree",
        r"2: MPI_Allgather: the ranks disagree.*rank 1 called all_gather\(count 1199996, u8\)",
        r"1: MPI_Allgather: the counts disagree: rank 1 sends 12 bytes to rank 1, which expects 16",
        r"0: MPI_Allgather: rank 1 .* aborted",
        r"0: MPI_Gatherv: the counts disagree: rank 1 sends 8 bytes to rank 0, which expects 4",
    ]:
        assert re.search(f"handler of {text}", printed), printed


@on_both
def test_a_missing_rank_is_named(scenario, mpi):
    assert re.search(r"handler of 0: MPI_Barrier: rank 1 \(.*pid", scenario(mpi, "missing").stdout)


@on_both
def test_a_broadcast_that_nobody_joins_fails_the_job(scenario, mpi):
    result = scenario(mpi, "unmatched_broadcast", 2, status=None)
    assert result.returncode != 0
    assert "broadcast(count 4, u8, root 0)" in result.stderr


@on_both
def test_collectives_while_their_communicator_is_freed(scenario, mpi):
    assert calls_in(scenario(mpi, "free_callback", 2)) == {
        ("MPI_Allreduce", "taken"): 12,
        ("MPI_Allreduce", "left to MPI: the communicator has one rank"): 10,
    }


@on_both
def test_an_error_handler_may_throw(scenario, mpi):
    assert taken(calls_in(scenario(mpi, "throwing_handler", 2))) == 2


def test_a_program_under_address_sanitizer():
    shell(f"mpicxx.openmpi -fsanitize=address {SOURCE}/examples/pi_with_mpi.cpp -o pi")
    assert taken(calls_in(OPEN_MPI.run(2, "./pi", before="ASAN_OPTIONS=detect_leaks=0"))) == 4


def test_a_timeout_is_kept_if_one_is_set(scenario):
    result = scenario(OPEN_MPI, "late", status=None, before="TUTTI_TIMEOUT=0.5")
    assert result.returncode != 0
    assert re.search(
        r"MPI_Barrier: rank \d has waited 0.5.* rank 1 \(pid \d+\) has not entered", result.stderr
    )


def test_status_and_traces(build):
    program = build(OPEN_MPI, "scenarios.cpp")
    command = f"TUTTI_TRACE=trace exec {OPEN_MPI.launcher} -n 3 tutti mpi -- {program} late"
    with subprocess.Popen(["bash", "-c", command], stdout=subprocess.PIPE, text=True) as job:
        try:
            pid = job.stdout.readline().split()[1]
            while "rank 1 (pid" not in shell(f"tutti status --pid {pid}").stdout.partition("has waited")[2]:
                time.sleep(0.1)
        finally:
            Path("go").touch()
    assert job.returncode == 0
    shell("tutti trace trace -o timeline.json")
    assert "barrier" in json.dumps(json.loads(Path("timeline.json").read_text()))


def test_a_bad_setting_on_one_rank_ends_the_job_at_once(build):
    program = f"tutti mpi -- {build(OPEN_MPI, 'scenarios.cpp')} file"
    result = shell(f"! {OPEN_MPI.launcher} -n 2 {program} : -n 1 env TUTTI_ALGO=rong {program}")
    assert re.search("rank 2 has a bad setting: .*rong", result.stderr)


def test_ranks_that_cannot_join_go_on_with_mpi(build):
    program = f"tutti mpi --summary -- {build(OPEN_MPI, 'scenarios.cpp')} file"
    result = shell(f"{OPEN_MPI.launcher} -n 2 {program} : -n 1 env TUTTI_BUFFSIZE=2M {program}")
    assert re.search("all collectives are left to MPI: .*TUTTI_BUFFSIZE", result.stderr)
    assert calls_in(result) == {("MPI_Barrier", "left to MPI: Tutti could not be set up"): 3}


def test_a_gpu_on_one_rank_leaves_all_to_mpi(build):
    shell("echo 'int driver;' | cc -xc -shared -o libcuda.so.1 -")
    program = f"tutti mpi --summary -- {build(OPEN_MPI, 'scenarios.cpp')} file"
    command = f"{OPEN_MPI.launcher} -n 1 {program} : -n 1 env LD_PRELOAD=./libcuda.so.1 {program}"
    assert calls_in(shell(command)) == {("MPI_Barrier", "left to MPI: buffers may lie on a GPU"): 2}
    assert taken(calls_in(shell(f"CUDA_VISIBLE_DEVICES= {command}"))) == 2


def test_spawned_processes_need_no_tutti(scenario):
    assert calls_in(
        scenario(OPEN_MPI, "spawn", 2, before="OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo")
    ) == {("MPI_Allreduce", "left to MPI: the communicator has ranks of another job"): 4}


def test_sessions_need_no_init(scenario):
    assert taken(calls_in(scenario(MPICH, "session", 2))) == 2 * 9


def test_more_than_two_billion_bytes(scenario):
    assert taken(calls_in(scenario(MPICH, "large", 2))) == 6


def test_programs_without_mpi_load_nothing_else():
    printed = shell("tutti mpi --summary -- sh -c 'cat /proc/$$/maps; exit 7'", 7)
    assert set(re.findall(r"/(lib[^/.]*)\.so", printed.stdout)) == {"libc", "libtutti_mpi"}
    assert printed.stderr == ""


def test_an_installation_may_lie_in_a_folder_with_a_space(build, prefix):
    shutil.copytree(prefix, "my tutti", symlinks=True)
    command = (
        f"{OPEN_MPI.launcher} -n 2 'my tutti/bin/tutti' mpi --summary {build(OPEN_MPI, 'scenarios.cpp')} file"
    )
    assert taken(calls_in(shell(command))) == 2


def test_the_command_refuses_what_it_cannot_run():
    shell("echo 'int main(void) { return 0; }' | cc -xc -static -o static -")
    assert "is linked statically" in shell("tutti mpi -- ./static", 2).stderr
    assert "write ./ before" in shell("tutti mpi -- absent", 2).stderr
    assert "name a program" in shell("tutti mpi", 2).stderr
