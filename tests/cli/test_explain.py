import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from conftest import SOURCE, shell

# Slow enough that the processors' share is negligible: a byte takes a microsecond.
SLOW = "rdma:10ms:1MB/s"


def explained(arguments, variables=""):
    return json.loads(shell(f"{variables} tutti explain {arguments} --json").stdout)


@pytest.mark.parametrize(
    ("arguments", "latencies", "bytes_in_series"),
    [
        ("broadcast --hosts 2x1 --algo mesh/sliced=0", 1, 1),
        ("broadcast --hosts 4x1 --algo mesh/sliced=0", 1, 3),
        ("broadcast --hosts 4x1 --algo ring/sliced=0", 3, 3),
        ("gather --hosts 4x1 --algo mesh", 1, 3),
        ("all_to_all --hosts 2x3 --algo mesh", 1, 9),
        ("all_gather --hosts 5x1 --algo ring", 4, 4),
        (f"all_to_all --hosts 2x1/2x1 --algo mesh --link pods={SLOW}", 1, 4),
    ],
)
def test_shared_links_are_contended(arguments, latencies, bytes_in_series):
    found = explained(f"{arguments} -d uint8 --count 20000 --link hosts={SLOW}")
    assert found["simulated_us"] == pytest.approx(latencies * 10_000 + bytes_in_series * 20_000, rel=0.01)


def test_many_rounds_keep_their_pace():
    found = explained("broadcast --hosts 2x1 --algo mesh/sliced=0 -s 1G --link hosts=rdma:0us:1MB/s")
    assert found["simulated_us"] == pytest.approx(2**30, rel=0.01)


def test_ranks_that_share_cores_take_longer():
    alone, crowded = (
        explained(f"all_reduce -n 8 --algo two_shot --cores {cores}")["simulated_us"] for cores in (8, 2)
    )
    assert crowded > 3 * alone


@pytest.mark.parametrize("size", [8, 4096, 1 << 20])
def test_names_what_the_library_runs(size):
    found = explained(f"all_reduce --hosts 2+1 --here -s {size}")
    log = shell(f"TUTTI_LOG=debug tutti bench all_reduce --hosts 2+1 -b {size} -e {size} --iters 1").stderr
    assert f"all_reduce with blocks of {size} bytes uses {re.sub('/sliced=.', '', found['plan'])} " in log
    eligible = [quote for quote in found["candidates"] if quote["remark"] in ("", "chosen")]
    assert min(eligible, key=lambda quote: quote["model_us"])["plan"] == found["plan"]
    assert len(found["candidates"]) > len(eligible) > 1


def test_says_what_each_setting_did():
    variables = "HCCL_ALGO='level0:NA;level1:ring' NCCL_ALGO=Tree NCCL_IB_DISABLE=1"
    variables += " TUTTI_TOKEN=sesame TUTTI_REPRODUCIBLE=0"
    found = explained("all_reduce --hosts 3x2", f"{variables} HCCL_OP_BASE_FFTS_MODE_ENABLE=1")
    effects = {setting["variable"]: setting["effect"] for setting in found["settings"]}
    assert (found["plan"].split("/")[0], found["reason"]) == ("mesh+ring+mesh", "HCCL_ALGO names it")
    assert "without it, the call would be" in effects["HCCL_ALGO"]
    assert effects["NCCL_ALGO"] == "nothing here: it is for a launcher, torch or the drop-in layer"
    assert effects["NCCL_IB_DISABLE"] == "nothing: Tutti does not read it"
    assert effects["TUTTI_REPRODUCIBLE"].startswith("nothing to the plan")
    assert effects["HCCL_OP_BASE_FFTS_MODE_ENABLE"].startswith("nothing")
    assert "sesame" not in json.dumps(found)


def test_draws_the_timeline_and_keeps_a_name_as_text():
    name = '<script>"a" & b</script>'
    Path("plan.json").write_text(
        (SOURCE / "examples/pair_plan.json").read_text().replace('"pair"', json.dumps(name))
    )
    total = explained("plan.json --hosts 2x1 -s 64K --svg a.svg --trace a.json")["simulated_us"]
    picture = ElementTree.parse("a.svg").getroot()
    assert any(name in text for text in picture.itertext())
    assert {element.tag.split("}")[1] for element in picture.iter()} == {
        "svg",
        "rect",
        "text",
        "path",
        "title",
    }

    spans = [event for event in json.loads(Path("a.json").read_text())["traceEvents"] if event["ph"] == "X"]
    assert [span["name"] for span in spans if span["tid"] == 0 and span["name"] != "wait"] == [
        "receive",
        "reduce",
        "send",
    ]
    assert max(span["ts"] + span["dur"] for span in spans) == pytest.approx(total, abs=0.01)
    assert "same file" in shell("tutti explain plan.json --trace ./plan.json", status=2).stderr


@pytest.mark.parametrize(
    ("machine", "ranks", "nodes"),
    [
        ("pack:2 numa:1 l3:8 core:8 pu:1", 128, 2),
        ("pack:2 l3:1 numa:2 core:16 pu:1", 64, 4),
        ("pack:2 l3:1 numa:4 core:7 pu:1", 8, 8),
    ],
)
def test_a_byte_crosses_between_sockets_once_each_way(machine, ranks, nodes):
    size = 2**26
    found = explained(
        f"all_reduce -n {ranks} -s {size}", f"HWLOC_COMPONENTS=synthetic HWLOC_SYNTHETIC='{machine}'"
    )
    crossings = {row["between"]: row for row in found["crossings"]}
    assert crossings["sockets"]["bytes"] == 2 * size
    assert (found["levels"][-1]["between"], found["levels"][-1]["bytes"]) == ("sockets", 2 * size)
    assert crossings["NUMA nodes"]["bytes"] == 2 * (nodes - 1) * size
    assert crossings["sockets"]["bytes_without_domains"] == ranks * size


def test_summarises_the_levels_and_finds_the_roles():
    call = "broadcast --hosts 4x3 -r 4 -d uint8 --count 1000 --algo mesh+ring/sliced=0"
    found = explained(call)
    columns = ("between", "algorithm", "groups", "most_members", "bytes", "most_bytes_from_a_rank")
    assert [[level[column] for column in columns] for level in found["levels"]] == [
        ["ranks", "mesh", 4, 3, 8000, 2000],
        ["hosts", "ring", 1, 4, 3000, 1000],
    ]
    # The root, the end of the ring, the two ranks along the ring, and those that only receive.
    assert sorted(len(role["ranks"]) for role in found["roles"]) == [1, 1, 2, 8]
    assert sorted(rank for role in found["roles"] for rank in role["ranks"]) == list(range(12))
    assert [rank["rank"] for rank in found["ranks"]] == [role["busiest_rank"] for role in found["roles"]]
    assert (found["ranks"][0]["is_root"], found["ranks"][0]["levels"][0]["sends_to"]) == (True, [3, 5])

    text = shell(f"tutti explain {call} --rank 5").stdout
    assert re.findall(r"^rank (\d+) on host", text, re.MULTILINE) == ["5"]
    assert "  level 1  receives 1000 B from rank 4\n" in text
    assert len(explained(f"{call} --full")["ranks"]) == 12
    assert "must be 0 to 11" in shell(f"tutti explain {call} --rank 12", 2).stderr


@pytest.mark.parametrize(
    ("algorithm", "levels"),
    [("mesh", ["ranks"]), ("mesh+ring", ["ranks", "hosts"]), ("mesh+ring+mesh", ["ranks", "hosts", "pods"])],
)
def test_names_what_each_level_connects(algorithm, levels):
    found = explained(f"barrier --hosts 2x2/2x2 --algo {algorithm}")
    assert [level["between"] for level in found["levels"]] == levels


@pytest.mark.parametrize(
    "call",
    [
        "all_reduce --hosts 128x8 -s 8",
        "broadcast --hosts 1024x1 -s 8",
        "reduce --hosts 100x8+31x7+6+1 -r 77 -s 8",
    ],
)
def test_stays_short_with_a_thousand_ranks(call):
    lines = shell(f"tutti explain {call}").stdout.splitlines()
    assert len(lines) <= 60
    assert max(map(len, lines)) <= 120
    assert 1 <= sum(line.startswith("rank ") for line in lines) <= 6
    assert any("(chosen" in line for line in lines)
    assert any("--rank N shows any other" in line for line in lines)


def test_names_a_misspelt_variable_and_keeps_any_bytes_in_json():
    found = explained("barrier", r"TUTTI_ALGOS=$'\x22\xff'")
    assert {
        "variable": "TUTTI_ALGOS",
        "value": '"\ufffd',
        "effect": "nothing: Tutti does not read it; did you mean TUTTI_ALGO?",
    } in found["settings"]


def test_too_many_ranks_for_a_host_lead_to_the_option_for_hosts():
    assert "--hosts 128x8" in shell("tutti explain all_reduce -n 1024", 2).stderr
