import re

from conftest import shell


def test_proves_every_built_in_plan():
    output = shell("tutti check").stdout
    counts = {int(count) for count in re.findall(r"\d+", output.splitlines()[0])}
    assert counts > {*range(1, 17), 256}
    assert int(re.search(r"^(\d+) proved, 0 refuted", output, re.MULTILINE)[1]) > 2000


def test_refuses_bad_usage():
    assert "no plan files" in shell("tutti check plan.json", status=2).stderr
    assert "1 to 256" in shell("tutti check -n 0", status=2).stderr
