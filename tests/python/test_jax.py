"""JAX on Tutti. Every rank is a fresh interpreter, since JAX can be started only once and cannot fork."""

import contextlib
import functools
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import time
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pytest
import tutticcl
from conftest import SOURCE, run, run_script

pytestmark = pytest.mark.skipif(not find_spec("jax"), reason="`make test` installs JAX")
slow = pytest.mark.slow

EXAMPLE = SOURCE / "examples" / "train_jax.py"
START = """
import os, sys, time
import tutticcl.jax
tutticcl.jax.initialize()
import jax
from jax_checks import *
rank = jax.process_index()
"""
# As if jaxlib had been stripped.
WITHOUT_SYMBOLS = "import tutticcl.jax\ntutticcl.jax._jaxlib.find_symbols = lambda *_: {}\n"
LISTENERS = """
import subprocess
def listeners():
    table = subprocess.run(["ss", "-Hltnp"], capture_output=True, text=True).stdout
    own = [line.split()[3] for line in table.splitlines() if f"pid={os.getpid()}," in line]
    return sorted(place.rpartition(":")[0].strip("[]").removeprefix("::ffff:") for place in own)
"""


@pytest.fixture(autouse=True)
def _jax_environment(_user_environment, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("JAX_", "XLA_"))]:
        monkeypatch.delenv(name)
    # JAX would look for accelerators, and might ask a cloud about them.
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    Path("jax_checks.py").symlink_to(Path(__file__).with_name("jax_checks.py"))


def program(text, start=START):
    return start + textwrap.dedent(text)


def lines_of(result):
    return sorted(result.stdout.splitlines())


@contextlib.contextmanager
def ranks_by_hand(text, n, each=lambda rank: {}):
    """With no launcher that would end the others when one fails."""
    Path("script.py").write_text(text)
    job = os.environ | {"TUTTI_JOB": secrets.token_hex(8), "TUTTI_WORLD_SIZE": str(n)}
    with contextlib.ExitStack() as stack:
        ranks = []
        for rank in range(n):
            process = subprocess.Popen(
                [sys.executable, "script.py"],
                env=job | {"TUTTI_RANK": str(rank), "TUTTI_LOCAL_WORLD_SIZE": str(n)} | each(rank),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
            ranks.append(stack.enter_context(process))
            stack.callback(process.kill)
        yield ranks


def end_of(process):
    """Well within Tutti's timeout and those of JAX."""
    printed = process.communicate(timeout=40)[0]
    return process.returncode, printed


def ends_by_hand(text, n, **options):
    with ranks_by_hand(text, n, **options) as ranks:
        return [end_of(process) for process in ranks]


def isolated():
    """A prefix that keeps a command off the network. Gloo listens where the host's name leads."""
    command = ["unshare", *["--map-root-user"] * (os.geteuid() != 0), "--net", "--uts"]
    if not shutil.which("unshare") or subprocess.run([*command, "true"], check=False).returncode:
        pytest.skip("network namespaces are not allowed here")
    prepare = "hostname localhost && PATH=$PATH:/usr/sbin:/sbin ip link set lo up"
    return [*command, "sh", "-c", f'{prepare} && exec "$@"', "sh"]


@pytest.mark.parametrize("n", [2, 3, pytest.param(4, marks=slow), pytest.param(5, marks=slow)])
def test_every_collective_in_every_type(n):
    text = f"""
        print(check_collectives(range({n})), check_collectives(range({n}), block=100_003, only="float32"))
        check_sharded_jit(range({n}))
    """
    result = run_script(program(text), n, JAX_ENABLE_X64="1")
    assert (lines_of(result), result.stderr) == (["99 8"] * n, "")


@pytest.mark.parametrize("only", ["int32", pytest.param(None, marks=slow)])
def test_a_mesh_of_two_by_two(only):
    text = f"""
        print(*(check_collectives([[0, 1], [2, 3]], axis, only={only!r}) for axis in "xy"))
        # One of its rows is a group already, and the other is not.
        assert check_collectives([[0, 1], [3, 2]], "y", only="int32") == 7
        check_sharded_jit([[0, 1], [2, 3]])
    """
    result = run_script(program(text), 4, JAX_ENABLE_X64="1")
    assert lines_of(result) == ["7 7" if only else "99 99"] * 4


def test_meshes_over_some_of_the_processes():
    """To MPI, rank 2's request for the second group looks like a part of the first."""
    text = """
        for ranks in [0, 1], [0, 1, 2], [0, 2], [2, 1]:
            if rank in ranks:
                assert sum_of_ranks(ranks=ranks) == sum(ranks) + len(ranks)
        print(check_collectives([2, 0], only="uint8"))
    """
    assert lines_of(run_script(program(text, "import jax" + START), 3)) == ["0", "7", "7"]


def loss_in(result):
    (loss,) = re.findall(r"^loss (.*)", result.stdout, re.MULTILINE)
    return float(loss)


@functools.cache
def loss_alone():
    return pytest.approx(loss_in(run(sys.executable, EXAMPLE)), abs=2e-5)


def test_training_gives_the_loss_of_gloo_and_of_one_process():
    on_gloo = """jax.distributed.initialize(
        "127.0.0.1:29400", 2, int(os.environ["RANK"]), cluster_detection_method="deactivate")"""
    Path("gloo.py").write_text(
        "import os\n" + EXAMPLE.read_text().replace("tutticcl.jax.initialize()", on_gloo)
    )
    launcher = ["tutti", "run", "-n", "2", "--", sys.executable]
    assert loss_in(run(*launcher, EXAMPLE)) == loss_in(run(*isolated(), *launcher, "gloo.py")) == loss_alone()


@pytest.mark.parametrize(
    "launcher",
    [
        "mpirun.openmpi --allow-run-as-root --oversubscribe -n 2",
        pytest.param("mpiexec.mpich -launcher fork -localhost 127.0.0.1 -hosts 127.0.0.1 -n 3", marks=slow),
        pytest.param("tutti run --hosts 2+1 --", marks=slow),
    ],
)
def test_other_launchers(launcher):
    if not shutil.which(launcher.split()[0]):
        pytest.skip("that launcher is not installed")
    assert loss_in(run(*isolated(), *launcher.split(), sys.executable, EXAMPLE)) == loss_alone()


def test_a_slurm_step_listens_on_loopback_whatever_is_left_in_its_environment(monkeypatch):
    monkeypatch.delenv("TUTTI_SOCKET_IFNAME")
    text = """
        before = dict(os.environ)
        tutticcl.jax.initialize()
        tutticcl.jax.initialize()
        from jax_checks import *
        print(jax.process_index(), sum_of_ranks(), listeners())
        assert {name: os.environ.get(name) for name in before} == before
        assert os.environ["MPITRAMPOLINE_LIB"] == "missing.so"
        try:
            tutticcl.jax.initialize(timeout=5)
        except ValueError as error:
            print(error)
    """
    Path("script.py").write_text(program(text, "import os, tutticcl.jax" + LISTENERS))
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        place = f"127.0.0.1:{proxy.getsockname()[1]}"
        leftovers = dict.fromkeys(("http_proxy", "https_proxy", "grpc_proxy"), f"http://{place}")
        leftovers |= {"no_proxy": "", "JAX_COORDINATOR_ADDRESS": place, "MPITRAMPOLINE_LIB": "missing.so"}
        leftovers |= {"JAX_COORDINATOR_BIND_ADDRESS": place, "JAX_CPU_COLLECTIVES_IMPLEMENTATION": "gloo"}
        step = f"SLURM_JOB_ID={os.getpid()} SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NUM_NODES=1"
        tasks = f"for rank in 0 1; do {step} SLURM_PROCID=$rank python script.py >out$rank & done; wait"
        assert run("sh", "-c", tasks, **leftovers).stderr == ""
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
    first, second = (Path(f"out{rank}").read_text().splitlines() for rank in range(2))
    assert (first[0], second[0]) == ("0 3 ['127.0.0.1']", "1 3 []")
    assert "a later call cannot change" in first[1]


@pytest.mark.parametrize(
    ("meeting", "variables", "coordinator"),
    [
        ("10.77.0.1", {}, "10.77.0.1"),
        pytest.param("[fd77::1]", {}, "fd77::1", marks=slow),
        pytest.param("10.77.0.1", {"JAX_COORDINATOR_ADDRESS": "10.77.0.1:29401"}, "*", marks=slow),
    ],
)
def test_two_hosts_find_the_coordinator(meeting, variables, coordinator, monkeypatch):
    isolated()
    monkeypatch.delenv("TUTTI_SOCKET_IFNAME")
    monkeypatch.delenv("GLOO_SOCKET_IFNAME")
    text = """
        print(check_collectives([0, 1], block=30_001, only="float32"))
        if rank == 0:
            print(*listeners(), sep="\\n")
    """
    Path("script.py").write_text(program(text, START + LISTENERS))
    host = f"tutti run --hosts 1+1 --host-index $HOST_INDEX --meet {meeting}:29400 -- python script.py"
    lines = lines_of(run(SOURCE / "bench" / "two-hosts", "sh", "-c", host, TUTTI_TOKEN="hush", **variables))
    assert lines.count("8") == 2
    assert coordinator in lines


@slow
def test_freed_memory_is_kept_unless_the_user_has_tuned_the_heap():
    text = """
        resident = lambda: int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        arrays = [np.ones(20 << 20, np.uint8) for _ in range(8)]
        before = resident()
        del arrays
        print(before - resident() < 20 << 20)
    """
    tuned = {"MALLOC_TRIM_THRESHOLD_": "131072"}
    assert ends_by_hand(program(text), 2, each=lambda rank: tuned if rank else {}) == [
        (0, "True\n"),
        (0, "False\n"),
    ]


def test_one_process_needs_no_launcher_and_keeps_its_devices():
    text = "print(jax.process_count(), jax.device_count(), listeners(), 'MPITRAMPOLINE_LIB' in os.environ)"
    assert run_script(program(text, START + LISTENERS), JAX_NUM_CPU_DEVICES="3").stdout == "1 3 [] False\n"


def test_children_stay_out_of_the_job():
    text = """
        import multiprocessing, warnings
        def count():
            return jax.process_count()
        if __name__ == "__main__":
            assert sum_of_ranks() == 3
            if rank == 0:
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    print(pool.apply(count))
            warnings.simplefilter("ignore")
            if (child := os.fork()) == 0:
                os._exit(tutticcl.jax.initialize() or 0)
            print(os.waitpid(child, 0)[1], sum_of_ranks())
    """
    assert lines_of(run_script(program(text), 2)) == ["0 3", "0 3", "1"]


@slow
def test_a_job_starts_inside_spawn():
    text = """
        import time, tutticcl
        def work(comm):
            import tutticcl.jax
            tutticcl.jax.initialize()
            from jax_checks import jax, sum_of_ranks
            total = sum_of_ranks()
            if comm.rank != 0:
                time.sleep(1)
                jax._src.distributed.global_state.client.key_value_set(f"late {comm.rank}", "served")
            return total
        print(tutticcl.spawn(work, 3))
    """
    result = run_script(text)
    assert (result.stdout, result.stderr) == ("[6, 6, 6]\n", "")


def test_what_xla_cannot_express_is_explained_and_so_is_a_mismatch():
    text = """
        for options in {"dtype": "float16"}, {}, {"count": 5 + rank}:
            try:
                print(sum_of_ranks(**options))
            except jax.errors.JaxRuntimeError as error:
                print(str(error).splitlines()[0])
    """
    for status, printed in ends_by_hand(program(text), 2, each=lambda _: {"TUTTI_LOG": "off"}):
        narrow, plain, mismatch = printed.splitlines()
        assert "Unsupported primitive type for reduction: f16" in narrow
        assert (status, plain) == (0, "3")
        assert re.search(r"Tutti: the ranks disagree .*count 5, f32.*count 6, f32", mismatch)


def test_counts_that_would_overflow_are_refused_when_compiled():
    text = """
        mesh = mesh_of([0, 1])
        def verdict(collective, elements):
            program = jax.jit(jax.shard_map(collective, mesh=mesh, in_specs=P("x"), out_specs=P("x")))
            try:
                program.lower(jax.ShapeDtypeStruct((2 * elements,), np.int16)).compile()
            except tutticcl.UnsupportedError as error:
                return int(str(error).split()[4])
            return "fits"
        for collective, limit in [
            (lambda x: lax.psum(x, "x"), 2**31),
            (lambda x: lax.all_gather(x, "x", tiled=True), 2**31),
            (lambda x: lax.psum_scatter(x, "x", tiled=True), 2**32),
            (lambda x: lax.ppermute(x, "x", [(0, 1), (1, 0)]), 2**30),
            (lambda x: lax.all_to_all(x, "x", 0, 0, tiled=True), 2**31),
        ]:
            print(*(verdict(collective, elements) for elements in (limit - 2, limit, 2 * limit)))
    """
    assert lines_of(run_script(program(text), 2)) == [f"fits {2**31} {2**32}"] * 10


@pytest.mark.parametrize(
    ("before", "variables", "reason"),
    [
        ("", {"JAX_NUM_CPU_DEVICES": "2"}, "UnsupportedError: rank 1 has 2 CPU devices"),
        pytest.param(
            "",
            {"XLA_FLAGS": "--xla_force_host_platform_device_count=3"},
            "rank 1 has 3 CPU devices",
            marks=slow,
        ),
        pytest.param("jax.__version_info__ = (0, 8, 3)", {}, "needs JAX 0.9 or later", marks=slow),
        pytest.param("jax.numpy.ones(1)", {}, "before anything that makes an array", marks=slow),
        pytest.param("jax.__version__ = '0.9.9'", {}, "but rank 1 has another version", marks=slow),
        pytest.param(
            "jax.distributed.initialize(a := '127.0.0.1:29402', 1, 0, None, 'deactivate', "
            "coordinator_bind_address=a)",
            {},
            "remove it, since tutticcl.jax.initialize() takes its place",
            marks=slow,
        ),
        pytest.param(
            WITHOUT_SYMBOLS.replace("\n", "; "),
            {},
            "put `import tutticcl.jax` before `import jax`",
            marks=slow,
        ),
        pytest.param(
            "jax.distributed.initialize = lambda *a, **k: os.kill(os.getpid(), 9)", {}, "", marks=slow
        ),
        pytest.param("jax.devices = lambda: os.kill(os.getpid(), 9)", {}, "", marks=slow),
    ],
)
def test_a_rank_that_cannot_start_says_why_and_stops_the_other(before, variables, reason):
    text = f"import os, jax\nif os.environ['TUTTI_RANK'] == '1': {before or 'pass'}\n{START}"
    (status, other), (own_status, own) = ends_by_hand(text, 2, each=lambda rank: variables if rank else {})
    assert (status, own_status != 0) == (1, True)
    assert reason in own
    assert re.search(r"^tutticcl\.\w+Error: .*rank 1", other, re.MULTILINE), other


@pytest.mark.parametrize(
    ("culprit", "deed", "own_status", "is_known"),
    [
        (1, "os.kill(os.getpid(), 9)", -9, True),
        (0, "raise KeyError", 1, True),
        (0, "sys.exit()", 0, False),
        pytest.param(0, "os.kill(os.getpid(), 9)", -9, True, marks=slow),
        pytest.param(0, "sys.exit(3)", 3, True, marks=slow),
        pytest.param(0, "sys.exit()", 0, True, marks=slow),
        pytest.param(1, "os.kill(os.getpid(), 9)", -9, False, marks=slow),
        pytest.param(1, "raise KeyError", 1, True, marks=slow),
        pytest.param(1, "jax.distributed.shutdown(); sys.exit()", 0, False, marks=slow),
    ],
)
def test_a_rank_that_ends_early_is_an_error_for_the_other(culprit, deed, own_status, is_known):
    text = f"""
        call = summing()
        if {is_known}:
            call().block_until_ready()
        if rank == {culprit}:
            {deed}
        call().block_until_ready()
    """
    ends = ends_by_hand(program(text), 2)
    status, printed = ends[1 - culprit]
    assert ends[culprit][0] == own_status
    # Older versions of JAX end a process as soon as it loses the coordinator.
    if culprit == 0 and own_status != 0 and tuple(map(int, version("jax").split(".")[:2])) < (0, 12):
        assert status != 0
    else:
        assert status == 1, printed
        assert re.search(rf"Error: .*MPI error: Tutti: .*rank {culprit} ", printed), printed


@slow
@pytest.mark.parametrize("culprit", [0, 1])
def test_a_frozen_rank_is_named(culprit):
    text = f"""
        call = summing()
        call().block_until_ready()
        if rank == {culprit}:
            os.kill(os.getpid(), {signal.SIGSTOP})
        call().block_until_ready()
    """
    with ranks_by_hand(program(text, START.replace("initialize()", "initialize(timeout=5)")), 2) as ranks:
        status, printed = end_of(ranks[1 - culprit])
    assert status != 0
    assert re.search(rf"Tutti: .*rank {culprit} .*(frozen|stopped)", printed), printed


def test_ranks_may_end_at_different_times():
    """Rank 0 does not wait for its last sum, and ends while rank 1 still needs its coordinator."""
    text = """
        client = jax._src.distributed.global_state.client
        call = summing(100_000)
        if rank == 0:
            client.key_value_set("word", "kept")
            call(), call(), call()
            jax.distributed.shutdown()
        else:
            time.sleep(1)
            sums = [int(np.asarray(call())[-1]) for _ in range(3)]
            time.sleep(1)
            print(sums, client.blocking_key_value_get("word", 5000))
    """
    assert ends_by_hand(program(text), 2) == [(0, ""), (0, "[3, 3, 3] kept\n")]


@slow
def test_a_last_call_that_fails_unread_fails_the_process():
    text = """
        call = summing(10**6)
        call().block_until_ready()
        if rank == 0:
            time.sleep(1)
        else:
            call()
    """
    (first_status, _), (status, printed) = ends_by_hand(program(text), 2)
    assert (first_status, status) == (0, 1)
    assert "a collective that nobody waited for has failed" in printed


@pytest.mark.parametrize(
    ("count", "is_known"),
    [(3, True), pytest.param(10**6, True, marks=slow), pytest.param(3, False, marks=slow)],
)
def test_ctrl_c_ends_a_wait(count, is_known):
    text = f"""
        call = summing({count})
        if {is_known}:
            call().block_until_ready()
        if rank == 0:
            time.sleep(100)
        print("waiting")
        np.asarray(call())
    """
    with ranks_by_hand(program(text), 2) as (_, waiter):
        assert waiter.stdout.readline() == "waiting\n"
        time.sleep(0.5)
        waiter.send_signal(signal.SIGINT)
        status, printed = end_of(waiter)
    assert status in (1, -signal.SIGINT)
    # JAX runs a tiny program on the caller's thread, and raises its error before Python sees the signal.
    assert "KeyboardInterrupt" in printed or (count == 3 and "Ctrl-C has interrupted" in printed)


@slow
def test_a_handler_of_the_programs_own_leaves_a_wait_alone():
    text = """
        import signal, threading
        signal.signal(signal.SIGINT, lambda *_: print("noted"))
        call = summing()
        if rank == 0:
            time.sleep(2)
        else:
            threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        print(np.asarray(call())[0])
    """
    assert ends_by_hand(program(text), 2) == [(0, "3.0\n"), (0, "noted\n3.0\n")]


@slow
def test_a_rank_that_raises_does_not_wait_for_its_unfinished_calls():
    text = """
        call = summing(10**6)
        call().block_until_ready()
        if rank == 1:
            time.sleep(100)
        unfinished = call()
        raise KeyError
    """
    with ranks_by_hand(program(text), 2) as (first, _):
        assert end_of(first)[0] == 1


@slow
def test_a_jaxlib_without_symbols_serves_whole_meshes_and_explains_the_others():
    text = """
        print(*(check_collectives([[0, 2], [3, 1]], axis, only="int32") for axis in "xy"))
        assert check_collectives([[0], [1], [2], [3]], "y", only="int32") == 7
        try:
            sum_of_ranks(ranks=[1, 2] if rank in (1, 2) else [0, 1, 3])
        except jax.errors.JaxRuntimeError as error:
            print("every mesh must span all of them" in str(error))
    """
    result = run_script(program(text, WITHOUT_SYMBOLS + START), 4)
    assert lines_of(result) == ["7 7"] * 4 + ["True"] * 4
    assert "does not show who is in a group" in result.stderr.splitlines()[0]


def test_the_extension_has_every_name_that_jaxlib_looks_up():
    (folder,) = find_spec("jaxlib").submodule_search_locations
    wanted, exported = (
        set(run("grep", "-aoE", r"MPIX?ABI_\w+", file, LC_ALL="C").stdout.split())
        for file in (Path(folder, "libjax_common.so"), tutticcl._core.__file__)
    )
    assert len(wanted) > 600
    assert wanted <= exported


@slow
def test_jaxs_helpers_for_several_processes_work():
    text = """
        from jax.experimental import multihost_utils as helpers
        helpers.sync_global_devices("start")
        print(helpers.process_allgather(np.array(rank)), helpers.broadcast_one_to_all(np.array(rank + 5)),
              jax.pmap(lambda x: lax.psum(x, "i"), "i")(np.array([rank]))[0])
    """
    assert lines_of(run_script(program(text), 3)) == ["[0 1 2] 5 3"] * 3


def test_a_missing_jax_is_named():
    hidden = "import sys; sys.modules['jax'] = None; import tutticcl.jax"
    assert "run `pip install jax`" in run_script(hidden, status=1).stderr


@slow
def test_the_benchmark_runs():
    command = ["tutti", "run", "-n", "3", "--", "python", SOURCE / "bench" / "jax_versus_gloo.py"]
    printed = run(*isolated(), *command, "--turns", "1", "--largest", "1024").stdout
    assert len(re.findall(r"^ *\w+ +(8|1024) ", printed, re.MULTILINE)) == 10
