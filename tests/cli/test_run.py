import json
import os
import pty
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import BUILD, SOURCE, job, shell

REPORT = shlex.quote(
    "import json, os; print(json.dumps({**os.environ, 'cores': sorted(os.sched_getaffinity(0))}))"
)


def reports(flags, before=""):
    lines = shell(f"{before} tutti run {flags} -- {sys.executable} -c {REPORT}").stdout.splitlines()
    return sorted(map(json.loads, lines), key=lambda report: int(report["RANK"]))


def start(command):
    return subprocess.Popen(shlex.split(command), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def is_alive(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def test_sets_the_usual_variables():
    ranks = reports("-n 3")
    for number, report in enumerate(ranks):
        assert {report[name] for name in ("RANK", "LOCAL_RANK", "TUTTI_RANK")} == {str(number)}
        assert {report[name] for name in ("WORLD_SIZE", "LOCAL_WORLD_SIZE", "TUTTI_WORLD_SIZE")} == {"3"}
        assert report["MASTER_ADDR"] == "127.0.0.1"
    assert len({(report["MASTER_PORT"], report["TUTTI_TOKEN"]) for report in ranks}) == 1


def test_tells_each_rank_the_index_of_its_host():
    assert [report["GROUP_RANK"] for report in reports("-n 2", "GROUP_RANK=5")] == ["0", "0"]
    assert [report["GROUP_RANK"] for report in reports("--hosts 2+1")] == ["0", "0", "1"]


@pytest.mark.parametrize(
    "shape", ["-n 2", "--hosts 1+1", "--hosts 1+2 --host-index 1 --meet localhost:19731"]
)
def test_replacing_gloo_sets_the_variable_for_every_rank(shape):
    script = "echo ${TUTTI_REPLACE_GLOO-unset}"
    assert shell("TUTTI_REPLACE_GLOO=0 " + job(f"{shape} --replace-gloo", script)).stdout == "1\n1\n"
    assert shell(job(shape, script)).stdout == "unset\nunset\n"


def test_replacing_gloo_refuses_a_python_without_the_package():
    shell(f"{sys.executable} -m venv --without-pip bare")
    command = "echo typed | tutti run -n 1 --replace-gloo -- bare/bin/python3 -c 'print(input())'"
    refused = shell(f"unset PYTHONPATH; {command}", status=2)
    assert "needs the package tutticcl, which 'bare/bin/python3' does not have" in refused.stderr
    assert refused.stdout == ""
    assert shell(f"export PYTHONPATH={SOURCE}/python; {command}").stdout == "typed\n"
    assert "cannot run './python'" in shell("tutti run -n 1 --replace-gloo -- ./python", status=2).stderr


def test_replacing_gloo_runs_another_program_only_as_a_rank():
    Path("python_job.sh").write_text('#!/bin/sh\necho "$RANK" >> runs')
    Path("python_job.sh").chmod(0o755)
    assert shell("tutti run -n 1 --replace-gloo -- ./python_job.sh && cat runs").stdout == "0\n"


def test_shares_out_the_allowed_cores():
    allowed = sorted(os.sched_getaffinity(0))
    first, second = reports("-n 2")
    assert 1 <= int(first["OMP_NUM_THREADS"]) <= len(first["cores"])
    assert len(allowed) == 1 or not set(first["cores"]) & set(second["cores"])
    assert [report["cores"] for report in reports("-n 2", f"taskset -c {allowed[-1]}")] == [allowed[-1:]] * 2
    unbound, _ = reports("-n 2 --bind none", "OMP_NUM_THREADS=7")
    assert (unbound["cores"], unbound["OMP_NUM_THREADS"]) == (allowed, "7")


def test_passes_arguments_untouched():
    assert (
        shell("tutti run -n 1 -- printf '%s|' -n '$(a b)' '' --help '[x,y]' --").stdout
        == "-n|$(a b)||--help|[x,y]|--|"
    )
    assert shell("tutti run --tag-output -n1 --bind none printf '%s|' -n 5").stdout == "[0] -n|5|"


def test_keeps_lines_whole():
    script = (
        "for i in 1 2 3; do printf a$RANK; sleep 0.02; head -c 200000 /dev/zero | tr '\\0' $RANK; echo; done"
    )
    lines = shell(job("-n 3", script)).stdout.splitlines()
    assert sorted(lines) == [f"a{rank}" + rank * 200000 for rank in "000111222"]


def test_tags_lines_and_keeps_the_streams_apart():
    result = shell(job("-n 2 --tag-output", "echo out; echo err >&2; printf last"))
    assert sorted(result.stdout.splitlines()) == ["[0] last", "[0] out", "[1] last", "[1] out"]
    assert sorted(result.stderr.splitlines()) == ["[0] err", "[1] err"]


def test_gives_input_to_rank_zero_alone():
    lines = shell(job("-n 2", 'echo "$RANK:$(cat)"'), input="hello").stdout.splitlines()
    assert sorted(lines) == ["0:hello", "1:"]


def test_gives_rank_zero_the_terminal():
    script = """trap 'echo caught $RANK; exit' INT
        if [ $RANK = 0 ]; then sleep 0.3; test -t 1 && printf 'name? '; read name; echo "hi $name"; fi
        while :; do sleep 0.05; done"""
    pid, terminal = pty.fork()
    if pid == 0:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.execvp("tutti", shlex.split(job("-n 2", script)))
    seen = b""
    for awaited, typed in [
        (b"name? ", b"ada\n"),
        (b"hi ada", b"\x03"),
        (b"caught 0", b""),
        (b"caught 1", b""),
    ]:
        while awaited not in seen:
            seen += os.read(terminal, 1000)
        if typed:
            os.write(terminal, typed)
    os.waitpid(pid, 0)


def test_forwards_signals():
    script = "trap 'echo got $RANK; exit 0' TERM; echo ready; while :; do sleep 0.05; done"
    with start(job("-n 2", script)) as launcher:
        assert [launcher.stdout.readline() for _ in range(2)] == ["ready\n"] * 2
        launcher.terminate()
        assert sorted(launcher.stdout.read().splitlines()) == ["got 0", "got 1"]
    assert launcher.returncode == 0


@pytest.mark.parametrize(
    ("failure", "reason"),
    [("exit 3", "exited with status 3"), ("kill -KILL $$", "was killed by signal 9 (SIGKILL)")],
)
def test_names_the_failed_rank_and_ends_everything_else(failure, reason):
    script = f"trap '' TERM; sleep 600 & echo $!; if [ $RANK = 1 ]; then {failure}; fi; wait"
    result = shell(job("-n 3", script), status=1)
    (message,) = result.stderr.splitlines()
    assert message.startswith("tutti run: rank 1 (pid")
    assert reason in message
    assert not any(is_alive(pid) for pid in result.stdout.split())


def test_keeps_going_if_told():
    result = shell(job("-n 2 --keep-going", "[ $RANK = 1 ] && exit 1; sleep 1.5; echo finished"), status=1)
    assert result.stdout == "finished\n"


def test_takes_its_ranks_along_when_killed():
    with start(job("-n 2", "echo $$; exec sleep 600")) as launcher:
        pids = [int(launcher.stdout.readline()) for _ in range(2)]
        launcher.kill()
    deadline = time.monotonic() + 10
    while any(map(is_alive, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_ends_when_nobody_reads():
    assert shell("tutti run -n 2 -- yes | head -n 1", status=1).stdout == "y\n"


def test_keeps_jobs_apart():
    sizes = [2, 3, 3, 4, 4, 5]
    script = f"echo $MASTER_PORT >&2; sleep 0.$((RANK + 3)); {BUILD}/bin/average; {BUILD}/bin/average"
    outputs = [launcher.communicate() for launcher in [start(job(f"-n {size}", script)) for size in sizes]]
    assert [out for out, _ in outputs] == [f"average {(size - 1) / 2:g}\n" * 2 for size in sizes]
    assert len({ports.split()[0] for _, ports in outputs}) == len(sizes)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run -n 2 -- ./absent", "cannot run './absent'"),
        ("run -n 257 -- true", "1 to 256"),
        ("run -n 2", "program"),
        ("run -- true", "--ranks"),
        ("run -n 2 --bind socket -- true", "none"),
        ("", "subcommand"),
    ],
)
def test_refuses_bad_usage(arguments, words):
    assert words in shell(f"tutti {arguments}", status=2).stderr


def test_programs_also_run_under_mpirun():
    assert shell(f"mpirun.openmpi -np 3 {BUILD}/bin/average").stdout == "average 1\n"


def test_keeps_supervising_while_nobody_reads_its_output():
    launcher = start("tutti run -n 2 -- yes")
    launcher.stdout.read(1)
    time.sleep(0.3)
    launcher.terminate()
    assert launcher.wait(timeout=20) == 1


LAST_CALLS = r"""
#include <stdlib.h>
#include <string.h>
#include <tutti/tutti.h>
static tutti_comm* comm;
static void finish(void) {
  if (tutti_barrier(comm) || tutti_comm_destroy(comm)) _Exit(4);
}
int main(int count, char** words) {
  static int value, block[1 << 20];
  tutti_stream* stream;
  if (!strcmp(words[2], "handler")) atexit(finish);
  if (count != 3 || tutti_comm_from_env(&comm, 0) || tutti_stream_create(&stream) || tutti_barrier(comm))
    return 3;
  const int rank = tutti_comm_rank(comm);
  if (!strcmp(words[1], "right")) tutti_broadcast(comm, &value, &value, 1, TUTTI_I32, 0);
  if (!strcmp(words[1], "roots")) tutti_broadcast(comm, &value, &value, 1, TUTTI_I32, rank);
  if (!strcmp(words[1], "lone") && rank == 0) {
    tutti_broadcast_async(comm, &value, &value, 1, TUTTI_I32, 0, stream, 0);
  }
  if (!strcmp(words[1], "listener") && rank == 0)
    tutti_recv_async(comm, &value, 1, TUTTI_I32, 1, 0, 0, stream, 0);
  if (!strcmp(words[1], "short") && rank == 0) tutti_send_async(comm, &value, 1, TUTTI_I32, 2, 0, stream, 0);
  if (!strcmp(words[1], "short") && rank == 2 && tutti_recv(comm, &value, 1, TUTTI_I32, 0, 0, 0)) return 5;
  if (!strcmp(words[1], "lost") && rank == 0)
    tutti_send_async(comm, block, 1 << 20, TUTTI_I32, 2, 0, stream, 0);
  if (!strcmp(words[2], "destroy")) tutti_comm_destroy(comm);
}
"""


@pytest.mark.parametrize("flags", ["-n 3", "--hosts 2+1"])
def test_a_job_fails_if_its_last_calls_disagree_although_no_rank_looks(flags):
    Path("last.c").write_text(LAST_CALLS)
    shell("cc last.c $(pkg-config --cflags --libs tutti) -Wl,-rpath,$CMAKE_PREFIX_PATH/lib -o last")
    shell(f"tutti run {flags} -- ./last right handler")
    for end in ("exit", "destroy"):
        for calls in ("right", "listener", "short"):
            shell(f"tutti run {flags} -- ./last {calls} {end}")
        for calls, words in {"roots": "disagree about call #2", "lone": "#2", "lost": "send(count"}.items():
            result = shell(f"TUTTI_LOG=off tutti run {flags} -- ./last {calls} {end}", status=1)
            assert "the job has failed" in result.stderr
            assert words in result.stderr
