"""tutti status, tutti trace and tutti doctor."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from conftest import shell

# Rank 2 dawdles for as many milliseconds as the argument says. Rank 1 waits for it, and rank 0 for rank 1.
CHAIN = r"""
#define _DEFAULT_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <tutti/tutti.h>
#include <unistd.h>

int main(int argc, char** argv) {
  tutti_comm* comm;
  if (argc != 2 || tutti_comm_from_env(&comm, NULL) != TUTTI_OK) return 1;
  const int rank = tutti_comm_rank(comm);
  int pids[3], own = getpid();
  tutti_all_gather(comm, &own, pids, 1, TUTTI_I32);
  if (rank == 0) printf("%d %d %d\n", pids[0], pids[1], pids[2]);
  fflush(stdout);
  if (rank == 2) usleep(1000 * atoi(argv[1]));
  if (rank < 2) tutti_recv(comm, &own, 1, TUTTI_I32, rank + 1, 7, NULL);
  if (rank > 0) tutti_send(comm, &own, 1, TUTTI_I32, rank - 1, 7);
  return tutti_barrier(comm) != TUTTI_OK;
}
"""


@pytest.fixture
def chain(prefix):
    Path("chain.c").write_text(CHAIN)
    shell(f"cc chain.c $(pkg-config --cflags --libs tutti) -Wl,-rpath,{prefix}/lib -o chain")
    return "./chain"


def status_once_it_says(pid, words, flags=""):
    deadline = time.monotonic() + 20
    while words not in (text := shell(f"tutti status --pid {pid} {flags}").stdout):
        assert time.monotonic() < deadline, text
    return text


@pytest.mark.parametrize("ranks", [["-n", "3"], ["--hosts", "2+1"]])
def test_status_says_who_holds_up_whom(chain, ranks):
    with subprocess.Popen(["tutti", "run", *ranks, "--", chain, "100000"], stdout=subprocess.PIPE) as job:
        try:
            pids = [int(pid) for pid in job.stdout.readline().split()]
            text = status_once_it_says(pids[0], "In between", "--calls 2")
            assert "with 3 ranks: ./chain 100000" in text
            assert re.search(
                rf"rank 0 \(pid {pids[0]}.* has waited [\d.]+ s in recv\(count 1, i32, from 1, tag 7\): "
                rf"rank 2 \(pid {pids[2]}.* has made no matching call.*In between, rank 1 ",
                text,
            ), text
            assert "      all_gather(count 1, i32) #1\n      recv(count 1, i32, from 2, tag 7)\n" in text
            assert ("on other hosts: rank 2" in text) == ("--hosts" in ranks)
            (communicator,) = json.loads(shell(f"tutti status --pid {pids[0]} --json").stdout)[
                "communicators"
            ]
            first = communicator["ranks"][0]
            assert (first["pid"], first["state"], first["waiting_in"]) == (
                pids[0],
                "waiting",
                "recv(count 1, i32, from 1, tag 7)",
            )
            assert communicator["ranks_on_other_hosts"] == ([2] if "--hosts" in ranks else [])
            status_once_it_says(pids[2], "is outside any call; its last call was all_gather(count 1, i32) #1")
            os.kill(pids[2], signal.SIGSTOP)
            status_once_it_says(pids[2], "is frozen")
            os.kill(pids[2], signal.SIGCONT)
        finally:
            job.terminate()
    assert shell(f"tutti status --pid {pids[0]}").stdout.startswith(f"no process {pids[0]}")


@pytest.mark.parametrize("ranks", ["-n 3", "--hosts 1+1+1"])
def test_a_trace_shows_the_straggler(chain, ranks):
    shell(f"TUTTI_TRACE=new/calls tutti run {ranks} -- {chain} 600")
    assert "rank 2 holds up the others most" in shell("tutti trace new/calls -o run.json").stdout
    events = json.loads(Path("run.json").read_text())["traceEvents"]
    slices = [(event["pid"] - 1, event["name"]) for event in events if event["ph"] == "X"]
    calls = [name for rank, name in slices if rank == 1 and not name.startswith("wait")]
    assert calls == ["all_gather", "recv", "send", "barrier"]
    assert {(0, "wait for rank 1"), (1, "wait for rank 2")} <= set(slices)


def traced_calls(flags=""):
    said = shell(f"tutti trace calls -o run.json {flags}").stdout
    events = json.loads(Path("run.json").read_text())["traceEvents"]
    return said, [event["args"]["call"] for event in events if "call" in event["args"]]


def test_a_reused_trace_folder_keeps_its_runs_apart(chain):
    shell(f"TUTTI_TRACE=calls tutti run --hosts 2+1 -- {chain} 0")
    said, first = traced_calls()
    assert "runs" not in said
    shell("TUTTI_TRACE=calls tutti run -n 2 -- tutti bench broadcast -b 8 -e 8")
    said, second = traced_calls()
    assert "2 runs; this is run 2" in said
    assert any(call.startswith("broadcast") for call in second)
    assert not any(call.startswith("send") for call in second)
    assert traced_calls("--run 1")[1] == first
    assert "must be 1 to 2" in shell("tutti trace calls --run 3", 2).stderr


def test_a_run_keeps_the_worlds_of_its_processes_together():
    Path("calls").mkdir()
    # The world, the process, its parent, and when it ran.
    files = {
        "first": ("a", "p", "launcher", 10, 20),
        "same process": ("b", "p", "launcher", 10, 90),
        "other host": ("b", "q", "far launcher", 5000, 5001),
        "sibling": ("c", "r", "launcher", 80, 95),
        "other job": ("d", "s", "other launcher", 15, 85),
        "later": ("e", "t", "launcher", 96, 99),
    }
    for name, (world, process, parent, began, end) in files.items():
        heading = json.loads(HEADING) | {"world": world, "process": process, "parent": parent, "began": began}
        call = {"call": name, "start": end - 1, "length": 1, "waits": [], "failed": 0}
        Path(f"calls/{name}.jsonl").write_text(f"{json.dumps(heading)}\n{json.dumps(call)}\n")
    runs = [set(traced_calls(f"--run {run}")[1]) for run in (1, 2, 3)]
    assert runs == [{"first", "same process", "other host", "sibling"}, {"other job"}, {"later"}]


HEADING = (
    '{"format":"tutti-trace","version":1,"world":"w","communicator":"c","ranks":2,"world_rank":0,'
    '"host":"a\\"<b>","pid":7}\n'
)
CALL = (
    '{"call":"barrier() #1","start":5,"length":3000000000,'
    '"waits":[{"peer":1,"time":2000000000}],"failed":0}\n'
)


def write_trace(text):
    Path("calls").mkdir(exist_ok=True)
    Path("calls/rank.jsonl").write_text(text)


@pytest.mark.parametrize(
    "text", [HEADING + CALL, "\ufeff" + (HEADING + CALL).replace("\n", "\r\n"), HEADING + CALL + CALL[:50]]
)
def test_a_trace_of_version_1_opens(text):
    write_trace(text)
    assert re.search(r"0 +1 +3.000 +2.000 +0.000 +rank 1", shell("tutti trace calls -o run.json").stdout)
    assert 'on a"<b>' in json.loads(Path("run.json").read_text())["traceEvents"][0]["args"]["name"]


def test_a_trace_has_the_same_figures_in_json():
    write_trace(HEADING + CALL)
    (world,) = json.loads(shell("tutti trace calls --json").stdout)["communicators"]
    assert world["straggler"] == {"rank": 1, "seconds": 2}
    assert world["ranks"] == [
        {
            "rank": 0,
            "calls": 1,
            "seconds_in_calls": 3,
            "seconds_waiting": 2,
            "seconds_awaited": 0,
            "waited_longest_for": {"rank": 1, "seconds": 2},
        }
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no whole line"),
        (HEADING.replace('"version":1', '"version":2'), "version"),
        (HEADING + CALL.replace('"peer":1', '"peer":-1'), "line 2"),
        (HEADING + "x" * 2_000_000, "longer than"),
    ],
    ids=["empty", "newer", "peer", "long"],
)
def test_a_damaged_trace_is_refused(text, words):
    write_trace(text)
    assert words in shell("tutti trace calls -o run.json", 2).stderr
    assert not Path("run.json").exists()


def test_a_trace_folder_that_cannot_be_used_is_named(chain):
    assert "TUTTI_TRACE" in shell("tutti trace nowhere", 2).stderr
    assert "TUTTI_TRACE" in shell("TUTTI_TRACE=chain.c/calls tutti bench barrier 2>&1 || true").stdout


def test_doctor_reports_the_host_and_tests_it():
    text = shell("TUTTI_TOKEN=hush TUTTI_PORTS=41871 NCCL_BUFFSIZE=4194304 tutti doctor").stdout
    for subject in [
        "instruction set",
        "caches",
        "cross-process reads",
        "interface lo",
        "fabric",
        "open files",
    ]:
        assert f"  {subject} " in text
    assert len(re.findall(r"hosts? +passed", text)) == 2
    assert "Nothing needs to change" in text
    assert "hush" not in text


@pytest.mark.parametrize(
    ("variables", "advice"),
    [
        ("TUTTI_TIMEOT=5", "TUTTI_TIMEOT is not read; did you mean TUTTI_TIMEOUT?"),
        ("TUTTI_BUFFSIZE=much", "TUTTI_BUFFSIZE is 'much'"),
        ("TUTTI_ALGO=rign", "rign"),
        ("TUTTI_BUFFSIZE=8M HCCL_BUFFSIZE=2", "HCCL_BUFFSIZE and TUTTI_BUFFSIZE conflict"),
        ("TUTTI_SOCKET_IFNAME=nosuch0", "nosuch0"),
        ("TUTTI_TRACE=/proc/nope", "name a writable folder"),
        ("RANK=9 WORLD_SIZE=2", "RANK"),
        ("RANK_TABLE_FILE=nope.json", "nope.json"),
    ],
)
def test_doctor_says_what_to_change(variables, advice):
    assert advice in shell(f"{variables} tutti doctor", 1).stdout.partition("To change")[2]


def test_doctor_has_the_same_findings_in_json():
    result = shell(r"TUTTI_TOKEN=hush TUTTI_TIMEOT=5 TUTTI_NICKNAME=$'a\x22\xff' tutti doctor --json", 1)
    report = json.loads(result.stdout)
    assert report["faults"] == ["TUTTI_TIMEOT is not read; did you mean TUTTI_TIMEOUT?"]
    assert {"subject": "TUTTI_NICKNAME", "finding": 'a"\ufffd'} in report["settings"]
    assert [test["finding"] for test in report["self_test"]] == ["passed", "passed"]
    assert "hush" not in result.stdout


def test_a_host_keeps_its_name_in_traces():
    shell("TUTTI_HOST='Köln环\"' TUTTI_TRACE=traces tutti bench all_reduce -n 2 -e 8")
    shell("tutti trace traces -o merged.json")
    assert "on Köln环_)" in Path("merged.json").read_text()


def test_many_overlapping_calls_get_a_row_each_and_later_ones_share_one():
    many = 100_000
    call = '{{"call":"send()","start":{},"length":{},"waits":[],"failed":0}}\n'.format
    group = "".join(call(start, many) for start in range(many))
    write_trace(HEADING + group + "".join(call(3 * many + start, 1) for start in range(10)))
    shell("timeout 10 tutti trace calls -o run.json")
    events = json.loads(Path("run.json").read_text())["traceEvents"]
    rows = [event["tid"] for event in events if event["ph"] == "X"]
    assert len(set(rows[:many])) == len(set(rows)) == many
    assert len(set(rows[many:])) == 1
