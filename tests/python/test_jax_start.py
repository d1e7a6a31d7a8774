"""How a JAX job starts, and what it says when it cannot."""

import functools
import os
import re
import shutil
import socket
import sys
from pathlib import Path

import pytest
from conftest import SOURCE, run, run_script
from jax_jobs import (
    JAX_MARKS,
    LISTENERS,
    START,
    WITHOUT_SYMBOLS,
    ends_by_hand,
    isolated,
    lines_of,
    program,
    slow,
)

pytestmark = JAX_MARKS

EXAMPLE = SOURCE / "examples" / "train_jax.py"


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


def test_a_missing_jax_is_named():
    hidden = "import sys; sys.modules['jax'] = None; import tutticcl.jax"
    assert "run `pip install jax`" in run_script(hidden, status=1).stderr
