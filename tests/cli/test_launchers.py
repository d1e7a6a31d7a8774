"""Jobs stay apart and whole under real launchers, and leftover variables change nothing."""

import contextlib
import shutil
import socket
import sys
from pathlib import Path

import pytest
from conftest import shell
from test_hosts import free_port, run_together

RANK = f"{sys.executable} -S {Path(__file__).with_name('rank.py')}"
HYDRA = "mpiexec.mpich -launcher fork -localhost 127.0.0.1"
# The launcher, its variable for the rank, and its MPI library.
LAUNCHERS = {
    "pmix": ("mpirun.openmpi", "OMPI_COMM_WORLD_RANK", "libmpi.so.40"),
    "pmi_fd": (f"{HYDRA} -hosts 127.0.0.1", "PMI_RANK", "libmpich.so.12"),
    "pmi_port": (f"{HYDRA} -hosts 127.0.0.1 -pmi-port", "PMI_ID", "libmpich.so.12"),
}
ON_ONE_HOST = ["1: 6 with 3 here"] * 3
ON_TWO_HOSTS = ["1: 6 with 1 here", "1: 6 with 2 here", "1: 6 with 2 here"]


@pytest.fixture(autouse=True)
def _rank_environment(_user_environment, prefix, monkeypatch):
    monkeypatch.setenv("LIBTUTTI", str(prefix / "lib" / "libtutti.so"))
    monkeypatch.setenv("TUTTI_CONNECT_TIMEOUT", "20")


@pytest.fixture(params=LAUNCHERS)
def launcher(request):
    if not shutil.which(LAUNCHERS[request.param][0].split()[0]):
        pytest.skip("that launcher is not installed")
    return LAUNCHERS[request.param]


def sums(printed):
    return sorted(line for line in printed.splitlines() if line.endswith(" here"))


def on_two_hosts(launcher, steps, rank=RANK):
    command, variable, library = launcher
    steps = steps.replace("mpi", f"mpi={library}")
    return f"timeout 60 {command} -n 3 sh -c 'export TUTTI_HOST=h$(({variable} / 2)); {rank} {steps}'"


@pytest.mark.parametrize(
    "steps", ["sum=1 sum=1", "size sum=1 mpi barrier finalize sum=1", "mpi size sum=1 barrier sum=1 finalize"]
)
def test_mpi_launchers_pass_the_meeting_beside_mpi(launcher, steps):
    assert sums(shell(on_two_hosts(launcher, steps)).stdout) == sorted(2 * ON_TWO_HOSTS)


def test_ranks_with_a_given_address_may_end_with_exit(launcher):
    if launcher[1] == "PMI_ID":
        pytest.skip("that launcher must be asked for the size")
    rank = f"OMPI_COMM_WORLD_LOCAL_SIZE=1 MPI_LOCALNRANKS=1 exec {RANK}"
    master = f"MASTER_ADDR=127.0.0.1 MASTER_PORT={free_port()}"
    assert sums(shell(f"{master} {on_two_hosts(launcher, 'sum=1 quit', rank)}").stdout) == ON_TWO_HOSTS


def test_a_rank_that_stays_away_from_the_channel_ends_in_a_timeout(launcher):
    only_two = f"[ ${launcher[1]} = 1 ] && exec sleep 3; TUTTI_CONNECT_TIMEOUT=0.5 {RANK}"
    printed = shell(f"! {on_two_hosts(launcher, 'sum=1', only_two)} 2>&1").stdout
    assert "not all of the 3 ranks joined within 0.5 s" in printed


@pytest.mark.parametrize("launcher", ["pmix", "pmi_port"], indirect=True)
def test_a_launcher_that_gives_no_size_is_asked(launcher):
    hidden = "env -u OMPI_COMM_WORLD_RANK -u OMPI_COMM_WORLD_SIZE -u OMPI_COMM_WORLD_LOCAL_SIZE"
    assert sums(shell(f"{launcher[0]} -n 3 {hidden} {RANK} sum=1").stdout) == ON_ONE_HOST
    shell(f"{launcher[0]} -n 3 {hidden} {RANK} size")


@pytest.fixture
def hydra_on_two_hosts():
    if not shutil.which("mpiexec.mpich"):
        pytest.skip("that launcher is not installed")
    return f"{HYDRA} -hosts 127.0.0.1:2,127.0.0.2:1", "PMI_RANK", "libmpich.so.12"


def test_a_token_hides_the_secret_in_the_channel(hydra_on_two_hosts):
    rank = f"TUTTI_TOKEN=$TUTTI_HOST TUTTI_CONNECT_TIMEOUT=2 {RANK}"
    result = shell(f"! {on_two_hosts(hydra_on_two_hosts, 'sum=1', rank)}")
    assert "did not join" in result.stderr
    assert sums(result.stdout) == []


def test_a_closed_channel_is_named(hydra_on_two_hosts):
    result = shell(f"! {on_two_hosts(hydra_on_two_hosts, 'mpi finalize sum=1')}")
    assert "MPI_Finalize" in result.stderr
    assert "TUTTI_MEETING" in result.stderr


@pytest.mark.parametrize("has_meeting", [False, True])
def test_two_hydra_jobs_do_not_swap_ranks(hydra_on_two_hosts, has_meeting):
    meeting = f"TUTTI_MEETING=127.0.0.1:{free_port()}" * has_meeting
    # The first job's last rank is late, and the second job's could take its place.
    first = on_two_hosts(hydra_on_two_hosts, "sum=1", f"sleep $((PMI_RANK / 2)); {RANK}")
    second = on_two_hosts(hydra_on_two_hosts, "sum=100", f"sleep $((2 - PMI_RANK / 2 * 2)); {RANK}")
    found = sums(run_together([f"{meeting} {first}", f"{meeting} {second}"]))
    assert sorted(line.split(" with")[0] for line in found) == ["100: 600"] * 3 + ["1: 6"] * 3


@pytest.mark.parametrize("launcher", ["pmix", "pmi_fd"], indirect=True)
def test_the_inner_launcher_counts(launcher):
    mpirun = launcher[0]
    assert sums(shell(f"{mpirun} -n 2 tutti run -n 1 -- {RANK} sum=1").stdout) == ["1: 1 with 1 here"] * 2
    assert sums(shell(f"tutti run -n 1 -- {mpirun} -n 3 {RANK} sum=1").stdout) == ON_ONE_HOST
    assert sums(shell(f"RANK=0 WORLD_SIZE=2 {mpirun} -n 3 {RANK} sum=1").stdout) == ON_ONE_HOST


def by_hand(variables, step="sum=1", hosts=False):
    """Rank 0 comes late, so that the others turn to the network."""
    return [
        f"sleep {0.2 * (rank == 0)}; {variables} RANK={rank} WORLD_SIZE=3 "
        f"{f'TUTTI_HOST=h{rank // 2}' * hosts} {RANK} {step}"
        for rank in range(3)
    ]


@pytest.mark.parametrize("taken", [[0], [1], [0, 1]])
def test_no_port_is_assumed_free(taken):
    port = free_port()
    with contextlib.ExitStack() as stack:
        for offset in taken:
            stack.enter_context(socket.create_server(("127.0.0.1", port + offset)))
        printed = run_together(by_hand(f"MASTER_ADDR=127.0.0.1 MASTER_PORT={port}", hosts=True))
    assert sums(printed) == ON_TWO_HOSTS


def test_slurm_jobs_on_one_port_both_run():
    port = free_port()
    first, second = (
        by_hand(f"MASTER_ADDR=127.0.0.1 MASTER_PORT={port} SLURM_JOB_ID={job}", f"sum={job}", hosts=True)
        for job in (1, 100)
    )
    printed = run_together([*first[:2], f"sleep 0.5; {first[2]}", *second])
    assert sorted(line.split(" with")[0] for line in sums(printed)) == ["100: 600"] * 3 + ["1: 6"] * 3


@pytest.mark.parametrize(
    "variables",
    [
        "NCCL_COMM_ID=127.0.0.1:{port}",
        "MASTER_ADDR=127.0.0.1 MASTER_PORT={port} SLURM_JOB_ID=7 SLURM_STEP_ID={job} SLURM_PROCID=0 "
        "SLURM_STEP_NUM_TASKS=1 SLURM_STEP_NUM_NODES=1",
    ],
)
def test_jobs_of_one_host_with_one_address_stay_apart(variables):
    port = free_port()
    # The second job's rank 1 finds the first job's rank 0 waiting.
    jobs = [
        f"export {variables.format(port=port, job=job)} WORLD_SIZE=2; "
        f"(sleep {first}; RANK=0 exec {RANK} sum={job}) & "
        f"(sleep {second}; RANK=1 exec {RANK} sum={job}) & wait"
        for job, first, second in [(1, 0, 1.8), (100, 1.2, 0.4)]
    ]
    assert sums(run_together(jobs)) == ["100: 300 with 2 here"] * 2 + ["1: 3 with 2 here"] * 2


@pytest.mark.parametrize("name", ["", "TUTTI_JOB=one"])
def test_steps_on_one_host_are_one_job_if_it_is_named(name):
    job = f"{name} SLURM_JOB_ID=7 SLURM_STEP_NUM_TASKS=1 WORLD_SIZE=2"
    job += f" MASTER_ADDR=127.0.0.1 MASTER_PORT={free_port()}"
    printed = run_together(
        [
            f"{job} TUTTI_CONNECT_TIMEOUT={seconds} SLURM_STEP_ID={rank} RANK={rank} {RANK} sum=1 || true"
            for rank, seconds in enumerate([20, 20] if name else [4, 2])
        ]
    )
    assert sums(printed) == ["1: 3 with 2 here"] * 2 * bool(name)
    assert name or "another Slurm step" in printed


def test_a_token_and_a_meeting_join_hosts_outside_the_batch_job():
    run = f"TUTTI_TOKEN=secret tutti run --hosts 2+1 --meet 127.0.0.1:{free_port()} --host-index"
    hosts = [f"SLURM_JOB_ID=5 {run} 0 -- {RANK} sum=1", f"{run} 1 -- {RANK} sum=1"]
    assert sums(run_together(hosts)) == ON_TWO_HOSTS


def test_the_meeting_is_not_taken_for_a_missing_store():
    agent = f"TORCHELASTIC_USE_AGENT_STORE=True MASTER_ADDR=127.0.0.1 MASTER_PORT={free_port()}"
    first, *others = by_hand(agent, hosts=True)
    assert sums(run_together([first, *(f"sleep 0.7; {other}" for other in others)])) == ON_TWO_HOSTS


@pytest.mark.parametrize("leftover", ["NCCL_BUFFSIZE=4M", "NCCL_DEBUG=1"])
def test_a_malformed_leftover_brings_one_warning(leftover):
    result = shell(f"{leftover} {RANK} sum=1 sum=1")
    assert sums(result.stdout) == ["1: 1 with 1 here"] * 2
    assert result.stderr.count(f"ignored: {leftover.split('=')[0]}") == 1


def test_srun_meets_on_its_first_node_and_leaves_its_pmi_to_mpi():
    step = f"SLURM_JOB_ID={free_port()} SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=3 SLURM_STEP_NUM_NODES=2"
    step += " SLURM_STEP_NODELIST='127.0.0.[1-2]'"
    ranks = [f"{step} SLURM_PROCID={rank} TUTTI_HOST=h{rank // 2} {RANK} sum=1" for rank in range(3)]
    assert sums(run_together(ranks)) == ON_TWO_HOSTS

    # Slurm answers one `init` for each rank, so a program with MPI in it must not have used that up.
    if not shutil.which("mpiexec.mpich"):
        pytest.skip("MPICH is not installed")
    server, client = socket.socketpair()
    with server, client:
        pmi = f"LD_PRELOAD=libmpich.so.12 PMI_JOBID=1.0 PMI_SIZE=3 PMI_FD={client.fileno()}"
        script = "".join(f"{pmi} PMI_RANK={rank} {command} & " for rank, command in enumerate(ranks))
        assert sums(shell(f"{script} wait", pass_fds=[client.fileno()]).stdout) == ON_TWO_HOSTS
        with pytest.raises(BlockingIOError):
            server.recv(1, socket.MSG_DONTWAIT)


@pytest.mark.parametrize("step", ["sum=1", "id=1"])
@pytest.mark.parametrize(
    "leftover",
    [
        "NCCL_SOCKET_IFNAME=bond77 HCCL_IF_IP=192.0.2.77 HCCL_SOCKET_IFNAME=^ NCCL_SOCKET_FAMILY=6",
        "NCCL_COMM_ID=:29500 MASTER_ADDR=a:b MASTER_PORT=29500",
        "NCCL_COMM_ID=127.0.0.1:{port} HCCL_HOST_SOCKET_PORT_RANGE={port} NCCL_ALGO=butterfly",
    ],
)
def test_leftovers_do_not_stop_one_host(leftover, step, monkeypatch):
    monkeypatch.delenv("TUTTI_SOCKET_IFNAME")
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        port = stranger.getsockname()[1]
        variables = f"GLOO_SOCKET_IFNAME=lo MASTER_PORT={port} {leftover.format(port=port)}"
        printed = run_together(by_hand(variables, step))
    assert printed.splitlines() == ON_ONE_HOST


def test_a_job_across_hosts_says_what_it_passed_over(monkeypatch):
    monkeypatch.delenv("TUTTI_SOCKET_IFNAME")
    leftover = "NCCL_SOCKET_IFNAME=bond77 GLOO_SOCKET_IFNAME=lo NCCL_COMM_ID=127.0.0.1:1"
    result = shell(f"{leftover} tutti run --hosts 2+1 -- {RANK} sum=1")
    assert sums(result.stdout) == ON_TWO_HOSTS
    assert "NCCL_SOCKET_IFNAME=bond77" in result.stderr


@pytest.mark.parametrize(
    ("variables", "notices"),
    [
        ("TUTTI_ALGO=ring", 1),
        ("HCCL_ALGO=level0:ring", 1),
        ("NCCL_ALGO=Ring", 0),
        ("TUTTI_ALGO=two_shot", 0),
        ("TUTTI_ALGO=ring TUTTI_REPRODUCIBLE=0", 0),
    ],
)
def test_giving_up_the_same_bits_brings_one_notice(variables, notices):
    lines = shell(f"{variables} tutti run -n 7 -- {RANK} halves halves").stderr.splitlines()
    assert [variables.split("=")[0] in line for line in lines] == [True] * notices


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("tutti tune --grid TUTTI_TIMOUT=1,2 -- true", "did you mean TUTTI_TIMEOUT"),
        ("tutti tune --set 'a: HCCL_BUFSIZE=1' -- true", "did you mean HCCL_BUFFSIZE"),
        ("tutti tune --base TUTTI_NONSENSE=1 --grid A=1 -- true", "is no setting"),
        ("TUTTI_ALGOS=ring tutti tune all_reduce -n 2 -o table.json", "did you mean TUTTI_ALGO"),
    ],
)
def test_tune_refuses_a_misspelt_variable(command, words):
    assert words in shell(command, status=2).stderr
