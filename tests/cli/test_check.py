import json
import re

import pytest
from conftest import SOURCE, shell


def proved(arguments):
    """The number of plans proved on each topology."""
    output = shell(f"tutti check {arguments}").stdout
    counts = {name: int(count) for name, count in re.findall(r"^(.+?) +(\d+) plans", output, re.MULTILINE)}
    assert f"\n{sum(counts.values())} proved, 0 refuted" in output
    assert min(counts.values()) > 0
    return counts


def test_proves_every_built_in_plan():
    counts = proved("")
    assert set(counts) > {f"one host of {ranks}" for ranks in [*range(1, 17), 256]}
    assert set(counts) > {f"{ranks} on a network" for ranks in range(2, 18)}
    assert set(counts) > {"2x2", "3+1", "2+2x3", "2+2x3 interleaved", "2x2/2x2", "2+1/3"}
    assert sum(counts.values()) > 50_000


def test_proves_the_topologies_that_it_is_given():
    assert list(proved("-n 3 --hosts 2+1")) == [
        "one host of 3",
        "3 on a network",
        "2+1",
        "2+1 without shared memory",
    ]


def report(arguments, status=0):
    return json.loads(shell(f"tutti check {arguments} --json", status).stdout)


def test_the_json_of_many_proofs_has_the_counts_of_the_text():
    found = report("-n 2")
    assert {subject["topology"]: subject["proved"] for subject in found["subjects"]} == proved("-n 2")
    assert (found["verdict"], found["refutations"]) == ("proved", [])
    assert [subject["topology"] for subject in report("moe -n 2")["subjects"]] == [
        "one host of 2",
        "2 on a network",
    ]


def test_reports_needs_and_order():
    ring = report("all_reduce --hosts 5x1 --algo ring/sliced=1 -d bfloat16 --count 320")["needs"]
    assert (ring["connections"], ring["connections_of_a_rank"], ring["reproducible_order"]) == (5, 2, False)
    assert ring["shared_scratch_bytes"] == 0 < ring["private_scratch_bytes"]
    table = report(f"reduce -r 3 --rank-table {SOURCE}/examples/rank_table.json")
    assert (table["topology"], table["chosen_by"], table["needs"]["reproducible_order"]) == (
        "2/2",
        "the cost model",
        True,
    )
    small, large = (
        report(f"all_gather --hosts 2x2 -s 64M --staging {size}")["needs"] for size in ("1M", "64M")
    )
    assert small["rounds"] > large["rounds"]
    assert (
        report("all_reduce -n 2 --algo two_shot/window --mapped --in-place")["needs"]["shared_scratch_bytes"]
        == 0
    )


def test_lists_the_peers_and_bytes_of_uneven_calls():
    counts = [[1, 0, 300], [20, 2, 0], [5, 600, 3]]
    rows = ";".join(",".join(map(str, row)) for row in counts)
    found = report(f"all_to_all --hosts 2+1 -d int16 --counts '{rows}' --traffic --steps")
    assert {(row["rank"], row["peer"]): (row["sent"], row["received"]) for row in found["traffic"]} == {
        (rank, peer): (2 * counts[rank][peer], 2 * counts[peer][rank])
        for rank in range(3)
        for peer in range(3)
        if rank != peer
    }
    assert {"step": "send in[1] of rank 2 to rank 1", "bytes": 1200} in found["steps"][2]["steps"]
    relayed = report(f"all_to_all --hosts 4x1 --counts {','.join(map(str, range(16)))} --algo bruck", 1)
    assert "needs even counts" in relayed["explanation"]


def test_pairs_the_sends_of_a_batch_with_its_receives():
    batch = "sendrecv -n 3 --sends 0:1:5,0:1:7,2:0:1K"
    traffic = report(f"{batch} --traffic --rank 0")["traffic"]
    assert [(row["peer"], row["sent"], row["received"]) for row in traffic] == [(1, 48, 0), (2, 0, 4096)]
    swapped = report(f"{batch} --receives 0:1:7,0:1:5,2:0:1K", 1)
    assert swapped["explanation"] == "message 1 from rank 0 to rank 1 has 5 elements, but its receive has 7"
    assert report(f"{batch} --receives 0:1:5,0:1:7", 1)["explanation"].endswith(
        "rank 2 to rank 0 is never received"
    )


def test_proves_more_ranks_than_a_communicator_has():
    found = report("all_reduce --hosts 256x8 --algo mesh+halving_doubling/sliced=1")
    assert (found["verdict"], found["needs"]["connections_of_a_rank"]) == ("proved", 8)


def test_lists_the_algorithms():
    assert re.search(
        r"^halving_doubling .* 2, 3, 4, 6, 7, 8, 12,", shell("tutti check --list").stdout, re.MULTILINE
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("plan.json", "cannot read the file"),
        ("allreduce", "choose from all_reduce"),
        ("-n 0", "1 to 256"),
        ("--hosts 2+x", "no layout of hosts"),
        ("all_to_all --hosts 1024x8", "over 64 million steps"),
        ("all_gather -n 3 --counts 1,2", "needs one for each"),
        ("reduce -n 3 -r 3", "must be 0 to 2"),
        ("all_reduce --algo rnig", "--algo names the algorithm 'rnig'"),
        ("all_reduce --link hosts=tcp:5:5", "write it like"),
        ("all_reduce -o xor", "needs an integer"),
        ("--steps", "requires subject"),
    ],
)
def test_refuses_bad_usage(arguments, words):
    assert words in shell(f"tutti check {arguments}", status=2).stderr
