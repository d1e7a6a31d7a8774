"""Named groups."""

import gc
import json
import weakref
from pathlib import Path

import numpy as np
import pytest
import tutticcl
from conftest import run, run_script
from tutticcl import groups


def test_groups_number_their_members_in_world_order():
    def body(comm):
        assert (groups.get_rank_id(), groups.get_rank_size()) == (comm.rank, 5)
        assert groups.communicator() is comm
        members = [4, 0, 2] if comm.rank % 2 == 0 else [3, 1]
        # Creation is local, so the order may differ between ranks.
        for name in ["half", "é" * 63 + "x"][:: 1 if comm.rank < 2 else -1]:
            groups.create_group(name, len(members), members)
        assert groups.get_rank_id("half") == groups.get_local_rank_id(group="half") == comm.rank // 2
        assert groups.get_rank_size("half") == groups.get_local_rank_size("half") == len(members)
        assert groups.get_world_rank_from_group_rank("half", 1) == 2 + comm.rank % 2
        assert groups.get_group_rank_from_world_rank(2 + comm.rank % 2, "half") == 1
        with pytest.raises(ValueError, match="no member"):
            groups.get_group_rank_from_world_rank(1 - comm.rank % 2, "half")
        with pytest.raises(ValueError, match="only the members"):
            groups.create_group("others", 1, [(comm.rank + 1) % 5])
        half = groups.communicator("half")
        gathered = half.all_gather(np.array([comm.rank])).tolist()
        groups.destroy_group("half")
        assert half.closed
        groups.create_group("half", 1, [comm.rank])
        return gathered

    assert tutticcl.spawn(body, 5) == [[0, 2, 4], [1, 3]] * 2 + [[0, 2, 4]]


def test_a_group_keeps_its_communicator_until_that_is_closed():
    def body(comm):
        groups.create_group("all", 3, [2, 1, 0])
        first = weakref.ref(groups.communicator("all"))
        gc.collect()
        assert first() is groups.communicator("all")
        first().close()
        total = groups.communicator("all").all_reduce(np.array([1 << comm.rank])).item()
        gc.collect()
        return total, first() is None

    assert tutticcl.spawn(body, 3) == [(7, True)] * 3


def test_local_numbers_on_unequal_hosts():
    Path("script.py").write_text(
        "from tutticcl.groups import *\n"
        "create_group('g', 4, [4, 3, 1, get_rank_id() if get_rank_id() in (0, 2) else 0])\n"
        "print(get_rank_id(), get_local_rank_id(), get_local_rank_size(),"
        "get_local_rank_id('g'), get_local_rank_size('g'))"
    )
    lines = run("tutti", "run", "--hosts", "2+3", "--", "python", "script.py").stdout.splitlines()
    assert sorted(lines) == ["0 0 2 0 2", "1 1 2 1 2", "2 0 3 0 3", "3 1 3 0 2", "4 2 3 1 2"]


def test_queries_wait_for_no_peer_where_the_environment_has_the_answer():
    servers = [
        {
            "server_id": name,
            "host_ip": "127.0.0.1",
            "device": [{"device_id": str(rank), "rank_id": str(rank)} for rank in ranks],
        }
        for name, ranks in [("a", [0]), ("b", [1, 2])]
    ]
    Path("table.json").write_text(
        json.dumps({"version": "1.0", "status": "completed", "server_count": "2", "server_list": servers})
    )
    script = """
        from tutticcl.groups import *
        print(get_rank_id(), get_rank_size(), get_local_rank_id(), get_local_rank_size())
    """
    assert run_script(script, RANK_TABLE_FILE="table.json", RANK_ID="2").stdout == "2 3 1 2\n"
    assert run_script(script, RANK="5", WORLD_SIZE="8", LOCAL_WORLD_SIZE="8").stdout == "5 8 5 8\n"
    assert run_script(script).stdout == "0 1 0 1\n"


@pytest.mark.parametrize(
    ("function", "arguments", "words"),
    [
        (groups.create_group, (5, 1, [0]), "must be a str"),
        (groups.create_group, ("", 1, [0]), "1 to 127 bytes"),
        (groups.create_group, ("é" * 64, 1, [0]), "1 to 127 bytes"),
        (groups.create_group, ("g", "1", [0]), "must be an int"),
        (groups.create_group, ("g", True, [0]), "must be an int"),
        (groups.create_group, ("g", 1, 0), "must be a list"),
        (groups.create_group, ("g", 1, [0.0]), "must be an int"),
        (groups.create_group, ("g", 1, [-1]), "no rank -1"),
        (groups.create_group, ("g", 1, [1]), "no rank 1"),
        (groups.create_group, ("g", 2, [0]), "rank_num is 2"),
        (groups.create_group, ("g", 0, []), "rank_num is 0"),
        (groups.create_group, ("g", 2, [0, 0]), "twice"),
        (groups.create_group, ("hccl_world_group", 1, [0]), "exists"),
        (groups.destroy_group, ("hccl_world_group",), "cannot be destroyed"),
        (groups.destroy_group, ("g",), "no group named"),
        (groups.get_rank_size, (None,), "must be a str"),
        (groups.get_local_rank_id, ("g",), "no group named"),
        (groups.get_world_rank_from_group_rank, ("hccl_world_group", -1), "no rank -1"),
        (groups.get_group_rank_from_world_rank, ("0", "hccl_world_group"), "must be an int"),
    ],
)
def test_bad_arguments_raise_value_error(function, arguments, words):
    with pytest.raises(ValueError, match=words):
        function(*arguments)
