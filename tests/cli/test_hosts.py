"""Jobs on several hosts: posed, under real launchers, and in network namespaces."""

import contextlib
import json
import random
import re
import shlex
import shutil
import socket
import subprocess
import sys

import pytest
from conftest import BUILD, SOURCE, job, shell

EXAMPLE = BUILD / "bin" / "reduce_scatter"
BENCH = "tutti bench all_reduce -b 4 -e 4M -f 32 --iters 2 -w 1"


def free_port():
    """A free port with another after it, below those that the kernel gives to connections."""
    while True:
        port = random.SystemRandom().randrange(10_000, 19_000)
        with contextlib.suppress(OSError), socket.socket() as first, socket.socket() as second:
            first.bind(("127.0.0.1", port))
            second.bind(("127.0.0.1", port + 1))
            return port


def layouts_in(log):
    return set(re.findall(r"the hosts are (\S+),", log))


def run_together(commands):
    processes = [
        subprocess.Popen(["bash", "-c", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        for command in commands
    ]
    try:
        printed = "".join(process.communicate(timeout=60)[0] for process in processes)
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(commands), printed
    return printed


@pytest.mark.parametrize("layout", ["2x2", "3+1", "2+2x3", "2x1/2+1"])
def test_one_machine_poses_as_several_hosts(layout):
    assert layouts_in(shell(f"TUTTI_LOG=info {BENCH} --hosts {layout}").stderr) == {layout}


def test_ranks_learn_their_place():
    printed = shell(job("--hosts 1+2", "echo $RANK $WORLD_SIZE $LOCAL_RANK $LOCAL_WORLD_SIZE")).stdout
    assert sorted(printed.splitlines()) == ["0 3 0 1", "1 3 0 2", "2 3 1 2"]


def test_each_host_starts_its_own_ranks():
    flags = f"--hosts 2+1 --meet localhost:{free_port()}"
    printed = run_together(
        [f"TUTTI_LOG=info tutti run {flags} --host-index {index} {EXAMPLE}" for index in (1, 0)]
    )
    assert layouts_in(printed) == {"2+1"}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "--ranks or --hosts"),
        ("--hosts 2y2", "no layout"),
        ("--hosts 3+", "no layout"),
        ("--hosts 2//2", "no layout"),
        ("--hosts 2x2 -n 3", "has 4 ranks"),
        ("--hosts 2x2 --host-index 1", "--meet"),
        ("--hosts 2x2 --host-index 2 --meet localhost:9", "0 to 1"),
        ("--hosts 2x2 --host-index 1 --meet localhost", "HOST:PORT"),
    ],
)
def test_bad_shapes_are_refused(flags, words):
    assert words in shell(f"tutti run {flags} -- true", status=2).stderr


@pytest.mark.parametrize(
    ("launcher", "rank"),
    [
        ("mpirun.openmpi", "OMPI_COMM_WORLD_RANK"),
        ("mpirun.mpich -launcher fork -hosts 127.0.0.1", "PMI_RANK"),
    ],
)
def test_mpi_launchers(launcher, rank):
    if not shutil.which(launcher.split()[0]):
        pytest.skip("that launcher is not installed")
    assert "float" in shell(f"{launcher} -n 3 {BENCH}").stdout
    posing = f"sh -c 'TUTTI_LOG=info TUTTI_HOST=h$(({rank} / 2)) exec {BENCH}'"
    assert layouts_in(shell(f"TUTTI_MEETING=127.0.0.1:{free_port()} {launcher} -n 5 {posing}").stderr) == {
        "2x2+1"
    }


def test_a_rank_table_places_hosts_and_pods(tmp_path):
    servers = [
        {
            "server_id": name,
            "host_ip": "127.0.0.1",
            "device": [{"device_id": "0", "rank_id": str(rank)} for rank in ranks],
        }
        for name, ranks in {"a": [0, 3], "b": [1], "c": [2]}.items()
    ]
    pods = [
        {"super_pod_id": "0", "server_list": [{"server_id": "a"}, {"server_id": "b"}]},
        {"super_pod_id": "1", "server_list": [{"server_id": "c"}]},
    ]
    table = {"version": "1.2", "status": "completed", "server_list": servers, "super_pod_list": pods}
    (tmp_path / "table.json").write_text(json.dumps(table))
    common = f"TUTTI_LOG=info RANK_TABLE_FILE=table.json HCCL_IF_BASE_PORT={free_port()}"
    assert layouts_in(run_together([f"{common} RANK_ID={rank} {EXAMPLE}" for rank in range(4)])) == {"2+1/1"}


@pytest.mark.parametrize(
    ("variable", "algorithm"),
    [
        ("HCCL_ALGO='level0:ring;level1:NHR'", "ring+nhr"),
        ("HCCL_ALGO='level0:fullmesh;level1:H-D_R'", "mesh+halving_doubling"),
        ("HCCL_ALGO='level0:NA;level1:pipeline'", "pipelined"),
        ("TUTTI_ALGO=broadcast:star,all_reduce:mesh+double_tree", "mesh+double_tree"),
    ],
)
def test_forced_algorithms_take_effect(variable, algorithm):
    log = shell(
        f"{variable} TUTTI_LOG=debug tutti bench all_reduce --hosts 3x3 -b 1M -e 1M --iters 1 -w 0"
    ).stderr
    chosen = re.findall(r"all_reduce with blocks of 1048576 bytes uses (\S+)", log)
    assert len(chosen) == 9
    assert all(algorithm in name for name in chosen)


def test_insisting_on_the_same_bits_warns_once():
    log = shell(f"TUTTI_ALGO=ring TUTTI_REPRODUCIBLE=1 {BENCH} --hosts 2+3").stderr
    assert log.count("overrules") == 1


def test_a_large_hccl_buffer_is_only_a_ceiling():
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    bench = "tutti bench all_reduce -n 16 -b 8M -e 8M --iters 2 -w 0"
    kibibytes = shell(f"HCCL_BUFFSIZE=512 {sys.executable} -c '{script}' {bench}").stdout.split()[-1]
    assert int(kibibytes) < 100_000


@pytest.fixture
def on_two_hosts(monkeypatch):
    """Runs a command on two hosts made of network namespaces, and counts the bytes that each sends."""
    script = SOURCE / "bench" / "two-hosts"
    if subprocess.run([script, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("this user may not create network namespaces")
    monkeypatch.delenv("TUTTI_SOCKET_IFNAME")

    def run(command):
        result = shell(f"TUTTI_LOG=info TUTTI_TIMEOUT=20 {script} bash -c {shlex.quote(command)}")
        return result.stderr, [int(sent) for sent in re.findall(r"host \d sent (\d+) bytes", result.stderr)]

    return run


@pytest.mark.parametrize(("meeting", "own"), [("10.77.0.1", "10.77.0."), ("fd77::1", "fd77::")])
def test_real_hosts_find_each_other_without_labels(on_two_hosts, meeting, own):
    variables = f"MASTER_ADDR={meeting} MASTER_PORT=29500 WORLD_SIZE=4"
    log, _ = on_two_hosts(
        f"export {variables}; RANK=$HOST_INDEX {BENCH} & RANK=$((HOST_INDEX + 2)) {BENCH} && wait $!"
    )
    assert layouts_in(log) == {"2x2"}
    assert {address.strip("[") for address in re.findall(r"known to its peers as (\S+)\d]?:\d+", log)} == {
        own
    }


def test_an_id_leads_other_hosts_to_its_maker(on_two_hosts):
    log, _ = on_two_hosts(f"{BUILD / 'bin' / 'id_in_a_file'} id $HOST_INDEX 2")
    assert layouts_in(log) == {"2x1"}


def test_hosts_send_no_more_than_the_hierarchical_optimum(on_two_hosts):
    calls, size = 20, 8 << 20
    shape = "--hosts 2x2 --host-index $HOST_INDEX --meet 10.77.0.1:29500"
    _, sent = on_two_hosts(
        f"tutti bench all_reduce {shape} -b {size} -e {size} --iters {calls // 2} -w 0 -c 0"
    )
    assert len(sent) == 2
    assert all(calls * size < count < 1.05 * calls * size for count in sent)
