import re

from conftest import shell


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


def test_refuses_bad_usage():
    assert "no plan files" in shell("tutti check plan.json", status=2).stderr
    assert "1 to 256" in shell("tutti check -n 0", status=2).stderr
    assert "no layout of hosts" in shell("tutti check --hosts 2+x", status=2).stderr
