import contextlib
import csv
import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from conftest import BUILD, SOURCE, shell

QUICK = "--iters 2 -w 1"
BUS_FACTORS = {
    "all_reduce": 4 / 3,
    "reduce": 1,
    "broadcast": 1,
    "reduce_scatter": 2 / 3,
    "all_gather": 2 / 3,
    "gather": 2 / 3,
    "scatter": 2 / 3,
    "alltoall": 2 / 3,
    "sendrecv": 1,
}


def rows(command):
    lines = shell(command).stdout.splitlines()
    assert "# Out of bounds values : 0 OK" in lines
    return [line.split() for line in lines if not line.startswith("#")]


@pytest.mark.parametrize("operation", BUS_FACTORS)
def test_verifies_every_operation_and_writes_equal_files(operation):
    table = rows(f"tutti bench {operation} -n 3 -b 12 -e 1M -f 16 -r 2 {QUICK} -J out.json --csv out.csv")
    assert [int(row[0]) for row in table] == [12 * 16**step for step in range(5)]
    assert all(len(row) == 13 and row[8] == "0" for row in table)
    results = json.loads(Path("out.json").read_text())["results"]
    with Path("out.csv").open() as file:
        for record, result in zip(csv.DictReader(file), results, strict=True):
            assert float(record["time_us"]) == result["time_us"]
            assert result["algbw_gbs"] == pytest.approx(result["size"] / result["time_us"] / 1000)
            assert result["busbw_gbs"] == pytest.approx(result["algbw_gbs"] * BUS_FACTORS[operation])


def test_covers_all_types_and_operators():
    table = rows(f"tutti bench all_reduce -n 5 -b 9000 -e 9000 -d all -o all {QUICK}")
    assert len({(row[2], row[3]) for row in table}) == 8 * 9 + 6 * 6


@pytest.mark.parametrize(
    "flags", ["-R 1", "-R 2 -u 3", "-z 0 -m 3", "-a 3 -c 2 -T 30.5 -g 1", "-a 0 --bind none"]
)
def test_accepts_the_flags_of_nccl_tests(flags):
    table = rows(f"tutti bench reduce -b 0 -e 200K -i 100K -r all -N 2 {QUICK} {flags}")
    assert [(row[0], row[4]) for row in table] == 2 * [
        (size, root) for root in "01" for size in ("0", "102400", "204800")
    ]


def test_joins_the_job_of_a_launcher():
    assert len(rows(f"tutti run -n 3 -- tutti bench barrier {QUICK} -J out.json")) == 1
    assert json.loads(Path("out.json").read_text())["ranks"] == 3


@pytest.mark.parametrize("launcher", ["", "tutti run -n 2 --"])
def test_json_has_the_rows_of_the_file(launcher):
    report = json.loads(shell(f"{launcher} tutti bench reduce -e 16 {QUICK} --json -J out.json").stdout)
    assert json.loads(Path("out.json").read_text()).items() <= report.items()
    assert (len(report["results"]), report["wrong"]) == (4, 0)


def test_json_is_one_document_when_rank_0_is_killed():
    command = ["tutti", "bench", "barrier", "--iters", "1000000000", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as launcher:
        children = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children")
        while len(ranks := children.read_text().split()) < 2:
            time.sleep(0.01)
        os.kill(int(ranks[0]), signal.SIGKILL)
        assert "the job has failed" in json.loads(launcher.communicate()[0])["error"]
    assert launcher.returncode == 1


def test_says_when_nothing_was_verified():
    assert "not checked" in shell(f"tutti bench all_reduce -e 8 -c 0 {QUICK}").stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("allreduce", "choose from all_reduce"),
        ("all_reduce -b 1x", "no size"),
        ("all_reduce -b 2M -e 1M", "above --maxbytes"),
        ("all_reduce -e 100000G", "lower -e"),
        ("all_reduce -i 1", "larger steps"),
        ("all_reduce -f 1", "--stepfactor"),
        ("all_reduce -d complex", "bfloat16"),
        ("all_reduce -o xor", "integer"),
        ("broadcast -r 2", "0 to 1"),
        (f"sendrecv --plan {SOURCE}/examples/pair_plan.json", "leave the operation out"),
        ("all_reduce --csv absent/out.csv", "cannot write"),
    ],
)
def test_refuses_bad_usage_and_keeps_earlier_results(arguments, words):
    Path("kept.json").write_text("earlier")
    assert words in shell(f"tutti bench {arguments} -J kept.json", status=2).stderr
    assert Path("kept.json").read_text() == "earlier"


def test_only_the_ranks_of_this_host_need_its_memory():
    flags = "--hosts 3+200 --host-index 0 --meet localhost:1 -e 100000G"
    assert "3 ranks with two buffers" in shell(f"tutti bench all_reduce {flags}", 2).stderr


def test_counts_instructions_and_holds_them_to_a_limit():
    result = shell(f"{BUILD}/bin/instructions 100", 1)
    if "ptrace is not allowed" in result.stderr:
        pytest.skip("ptrace is not allowed here")
    assert "more than the limit of 100" in result.stderr
    assert len(result.stdout.splitlines()) == 6


def test_logs_only_on_request():
    command = f"tutti bench all_reduce -e 8 {QUICK}"
    assert shell(command).stderr == ""
    assert "uses mesh/line" in shell(f"TUTTI_LOG=debug {command}").stderr
    assert "two_shot" in shell(f"TUTTI_ALGO=rung {command}", status=2).stderr


def test_compares_with_mpi():
    command = f"mpirun.openmpi -np 2 {BUILD}/bin/versus_mpi 1K"
    assert shell(f"{command} 20").stdout.count("geometric mean") == 5
    assert shell(f"{command} all_gather shareable").stdout.count("all_gather") == 3
    assert "multiple of 4" in shell(f"{command} 3", status=1).stderr


@pytest.mark.parametrize("flags", ["-n 3", "--hosts 2+1 --presum -d float", "-n 2 --copy -d half"])
def test_moe_verifies_what_comes_back(flags):
    printed = shell(f"tutti bench moe {flags} --tokens 5 --hidden 333 --experts 7 --top-k 3").stdout
    tokens, *times, wrong = printed.splitlines()[-1].split()
    assert (tokens, wrong) == ("5", "0")
    assert all(float(time) > 0 for time in times[:2])


def test_decode_prints_a_row_for_each_number_of_ranks():
    results = json.loads(shell("tutti bench decode --calls 3 --json").stdout)["results"]
    assert [(row["ranks"], row["wrong"]) for row in results] == [(ranks, 0) for ranks in (2, 4, 8, 16)]


def test_the_ranks_of_a_later_job_still_hear_signals():
    command = ["tutti", "bench", "decode", "--calls", "100"]
    masks = set()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as launcher:
        children = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children")
        while launcher.poll() is None:
            with contextlib.suppress(OSError):
                ranks = children.read_text().split()
                if len(ranks) > 2:
                    masks.add(re.search(r"SigBlk:\s*(\w+)", Path(f"/proc/{ranks[0]}/status").read_text())[1])
            time.sleep(0.005)
    assert any(int(mask, 16) == 0 for mask in masks), masks


def test_the_models_benchmarks_refuse_bad_usage():
    assert "only 2 experts" in shell("tutti bench moe --experts 2", 2).stderr
    assert "put the options after moe" in shell("tutti bench -b 8 moe", 2).stderr
    assert "must be even" in shell("tutti bench decode -s 7", 2).stderr
