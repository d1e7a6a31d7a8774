import collections
import json
import random
import re
from pathlib import Path

import pytest
from conftest import SOURCE, shell

PAIR_JSON = (SOURCE / "examples/pair_plan.json").read_text()
PAIR_XML = (SOURCE / "examples/pair_plan.xml").read_text()
SAMPLES = sorted((SOURCE.parent / "shared/data/msccl").glob("*.xml"))


def checked(text, status=0, flags="", encoding="utf-8"):
    Path("plan").write_bytes(text.encode(encoding))
    result = shell(f"tutti check ./plan {flags}", status)
    return result.stderr if status == 2 else result.stdout


def edited(text, old, new):
    assert old in text
    return text.replace(old, new, 1)


def test_order_is_refuted_only_where_it_can_change_the_result():
    inputs = [{"id": rank, "rank": rank, "input": 0} for rank in range(3)]
    sums = [
        {"rank": rank, "reduce": [rank, (rank + 2) % 3, (rank + 1) % 3], "output": 0} for rank in range(3)
    ]
    plan = {"version": 1, "collective": "all_reduce", "ranks": 3, "steps": inputs + sums}
    for flags in ("-d int8 -o avg", "-d uint64 -o xor", "-d int32 -o prod --hosts 2+1", "-d half -o min"):
        assert "serves only integers, min and max" in checked(json.dumps(plan), 0, flags)
    assert "values : 0 OK" in shell("tutti bench --plan ./plan -d int8 -o avg -e 1K -f 32").stdout
    assert "another order" in shell("tutti bench --plan ./plan -e 1K", 1).stderr
    for flags in ("", "-d double -o prod", "-d bfloat16 -o avg"):
        assert "error[order]" in checked(json.dumps(plan), 1, flags)
    sums[2]["reduce"] = [2, 1, 1]
    assert "error[result]" in checked(json.dumps(plan), 1, "-d int32")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_names_print_as_written_but_for_controls(encoding):
    name = "Кольцо 环 ü 🙂"
    assert f" {name}/" in checked(re.sub(r'name="[^"]*"', f'name="{name}"', PAIR_XML), encoding=encoding)
    for given, shown in [(name, name), ("环" * 65, "环" * 64 + "..."), ("a\x1b\x9b\n\u202eb", "a????b")]:
        text = json.dumps({**json.loads(PAIR_JSON), "name": given}, ensure_ascii=False)
        assert f" {shown}/" in checked(text, encoding=encoding)
        assert json.loads(checked(text, 0, "--json", encoding))["plan"].startswith(shown)


def random_all_reduce(dice):
    """A plan that is right, or has one fault, and whether a count of its operands finds it right."""
    ranks, chunks = dice.randint(2, 5), dice.randint(1, 2)
    steps, contents = [], []

    def add(rank, made_of, **making):
        steps.append({"id": len(steps), "rank": rank, **making})
        contents.append(made_of)
        return len(steps) - 1

    is_right = True
    for chunk in range(chunks):
        pool = [add(rank, collections.Counter([(rank, chunk)]), input=chunk) for rank in range(ranks)]
        if dice.random() < 0.3:
            pool[dice.randrange(ranks)] = dice.randrange(len(steps))
        while len(pool) > 1:
            dice.shuffle(pool)
            operands = [pool.pop() for _ in range(dice.randint(1, len(pool)))]
            total = sum((contents[operand] for operand in operands), collections.Counter())
            pool.append(add(dice.randrange(ranks), total, reduce=operands))
        is_right &= contents[pool[0]] == collections.Counter((rank, chunk) for rank in range(ranks))
        for rank in range(ranks):
            pool.append(add(rank, contents[pool[0]], copy=dice.choice(pool), output=chunk))
    return {
        "version": 1,
        "collective": "all_reduce",
        "ranks": ranks,
        "chunks": chunks,
        "steps": steps,
    }, is_right


def test_the_checker_agrees_with_a_count_and_what_it_proves_runs():
    dice, verdicts = random.Random(1), []
    for _ in range(60):
        plan, is_right = random_all_reduce(dice)
        hosts = dice.choice([f"{plan['ranks']}", f"{plan['ranks']}x1", f"1+{plan['ranks'] - 1}"])
        checked(json.dumps(plan), 0 if is_right else 1, f"--hosts {hosts}")
        verdicts.append(is_right)
        if is_right and len(verdicts) % 4 == 0:
            shell(f"tutti bench --plan plan --hosts {hosts} -d bfloat16 -b 2 -e 1M -f 61 --iters 1 -w 0")
    assert 10 < sum(verdicts) < 50


def test_names_the_output_range_and_what_it_lacks_or_counts_twice():
    twice = edited(PAIR_JSON, '["a", "b"]', '["a", "a"]')
    printed = checked(twice, 1, "--size 4000")
    assert (
        "error[result]: this step finishes a sum that counts in[0] of rank 0 twice and lacks in[0] of rank 1"
        in printed
    )
    assert "the plan makes this output at $.steps[2]" in printed
    assert "= bytes [0, 4000) of rank 0's output" in printed
    report = json.loads(checked(twice, 1, "--size 4000 --json"))
    assert (report["verdict"], report["property"], report["bytes"]["end"]) == ("refuted", "result", 4000)
    assert "out[0] of rank 1 is never written" in checked(edited(PAIR_JSON, '"sum", "output": 0', '"sum"'), 1)
    again = edited(PAIR_JSON, '"copy": "sum"', '"reduce": ["sum", "b"]')
    assert "counts in[0] of rank 1 twice" in checked(again, 1)
    assert "refuted" in shell("tutti bench --plan plan", status=1).stderr


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (
            'depid="0" deps="1"',
            'depid="-1" deps="-1"',
            ["error[race]", "scratch[0] of rank 0", "line 6", "line 12"],
        ),
        ('depid="1" deps="0"', 'depid="-1" deps="0"', ["error[race]", "bytes [0, 524288) of rank 0's input"]),
        (
            'depid="0" deps="1"',
            'depid="0" deps="3"',
            ["error[deadlock]", "closes a cycle", "line 7", "line 12"],
        ),
        ('deps="1" hasdep="1"', 'deps="1" hasdep="0"', ["error[deadlock]", "lacks hasdep", "line 7"]),
        ('s="4" type="r"', 's="4" type="nop"', ["error[signals]", "never received", "line 18"]),
        ('s="3" type="s"', 's="3" type="nop"', ["error[deadlock]", "never sent", "line 19"]),
        ('type="rrcs"', 'type="rcs"', ["error[result]", "lacks in[1] of rank 1", "bytes [524288, 1048576)"]),
    ],
)
def test_refutes_msccl_in_its_own_terms(old, new, words):
    printed = checked(edited(PAIR_XML, old, new), 1)
    assert [word for word in words if word not in printed] == [], printed


def both_ways(modes, collective, *steps_by_rank):
    gpus = "".join(
        f'<gpu id="{rank}"><tb id="0" send="{1 - rank}" recv="{1 - rank}" chan="0">'
        + "".join(
            f'<step s="{index}" type="{kind}" srcbuf="{source}" srcoff="0" dstbuf="{target}" dstoff="0"/>'
            for index, (kind, source, target) in enumerate(step.split() for step in steps)
        )
        + "</tb></gpu>"
        for rank, steps in enumerate(steps_by_rank)
    )
    return f'<algo coll="{collective}" ngpus="2" nchunksperloop="1" {modes}>{gpus}</algo>'


def test_holds_msccl_to_each_mode_that_it_claims():
    apart = ["s i i", "r o o", "re i o"]
    checked(both_ways('inplace="0"', "allreduce", apart, apart))
    assert 'with inplace="1"' in checked(
        both_ways('inplace="1" outofplace="1"', "allreduce", apart, apart), 1
    )
    clobbering = ["s i i", "rrc i i", "cpy i o"]
    assert "writes an input" in checked(both_ways('inplace="0"', "allreduce", clobbering, clobbering), 1)
    checked(both_ways('inplace="1"', "broadcast", ["s i i"], ["r i i"]))


@pytest.mark.parametrize(
    ("text", "old", "new", "words"),
    [
        (PAIR_JSON, '"rank": 0', '"rank": 0, "rank": 1', "$.steps[0].rank is given twice"),
        (PAIR_XML, "depid=", "depID=", "line 5, <step>: the attribute depID is unknown"),
        (PAIR_JSON, '"version": 1', '"version": 2', "$.version is 2; this release reads up to version 1"),
        (PAIR_JSON, '"copy": "sum"', '"copy": "total"', '$.steps[3].copy is "total"; no earlier step'),
        (PAIR_JSON, '"output": 0}', '"outptu": 0}', "$.steps[2] has the key 'outptu'"),
        (PAIR_JSON, '"input": 0', '"input": 1', "$.steps[0] is wrong: the input chunk is 1"),
        (PAIR_JSON, '"ranks": 2', '"ranks": 99999', "must be 1 to 8192"),
        (PAIR_JSON, '"id": "b"', '"id": "a"', "an earlier step has that id"),
        (PAIR_JSON, '"chunks": 1,', '"chunks": 1', "invalid JSON near $.chunks"),
        (PAIR_JSON, '"steps"', '"server_list"', "this is not a plan"),
        (
            PAIR_XML,
            'srcoff="1" dstbuf="s" dstoff="0" cnt="1"',
            'srcoff="1" cnt="2"',
            "line 5, <step>: srcoff is 1 and cnt is 2",
        ),
        (PAIR_XML, 'type="re"', 'type="ra"', "line 12, <step>: type is 'ra'"),
        (PAIR_XML, 'ngpus="2"', 'ngpus="3"', "ngpus is 3, but there are 2"),
        (PAIR_XML, '"allreduce"', '"custom"', "coll is 'custom'"),
        (PAIR_XML, "</tb>", "", "invalid XML"),
    ],
    ids=range(15),
)
def test_names_the_place_and_the_cause(text, old, new, words):
    assert words in checked(edited(text, old, new), 2)


@pytest.mark.parametrize("text", [PAIR_JSON, PAIR_XML], ids=["json", "xml"])
def test_takes_files_as_people_save_them(text):
    expected = checked(text, flags="--steps")
    remark = (
        "// größer\n" if text is PAIR_JSON else '<?xml version="1.0" encoding="UTF-16"?><!-- größer -->\n'
    )
    for encoding in ("utf-8-sig", "utf-16"):
        assert checked(remark + text.replace("\n", "\r\n"), flags="--steps", encoding=encoding) == expected


@pytest.mark.parametrize("file", [SOURCE / "examples/pair_plan.xml", *SAMPLES], ids=lambda path: path.stem)
def test_proves_and_runs_msccl_programs(file):
    ranks = re.search(r'ngpus="(\d+)"', file.read_text())[1]
    for flags in ("-R 2", f"--hosts 2x{int(ranks) // 2}"):
        result = shell(f"TUTTI_LOG=debug tutti bench --plan {file} {flags} -b 36 -e 4M -f 47 --iters 1 -w 0")
        assert re.search(r'name="(\w+)"', file.read_text())[1] + "/" in result.stderr
        assert "0 OK" in result.stdout
    order = json.loads(shell(f"tutti check {file} --json").stdout)["needs"]["reproducible_order"]
    assert order == {"ar_tree": False, "ar_hier": True, "pair_pl": True}.get(file.stem[:7])


@pytest.mark.parametrize(
    ("collective", "chunks", "steps", "words"),
    [
        ("all_to_all", 256, [], "out[0] of rank 0 is never written"),
        ("all_reduce", 4096, [{"rank": 0, "input": 0, "output": 0}], "out[1] of rank 0 is never written"),
        ("reduce", 1, [{"rank": 0, "input": 0, "output": 0}], "in[0] of rank 1 is never read"),
    ],
)
def test_a_plan_that_declares_much_and_does_little_is_refuted_cheaply(collective, chunks, steps, words):
    plan = {"version": 1, "collective": collective, "ranks": 8192, "chunks": chunks, "steps": steps}
    Path("plan").write_text(json.dumps(plan))
    assert words in shell("ulimit -v 500000; timeout 20 tutti check ./plan", 1).stdout


def test_one_rank_in_place_needs_no_step():
    checked('<algo coll="allreduce" ngpus="1" nchunksperloop="2048" inplace="1"><gpu id="0"/></algo>')


def test_thread_blocks_without_steps_change_no_verdict():
    def program(awaited):
        step = (
            f'<step s="0" type="cpy" srcbuf="i" srcoff="0" dstbuf="o" dstoff="0" depid="{awaited}" deps="0"/>'
        )
        blocks = "".join(f'<tb id="{tb}" send="-1" recv="-1">{step * (tb == 3)}</tb>' for tb in range(8000))
        return f'<algo coll="allreduce" ngpus="1" nchunksperloop="1"><gpu id="0">{blocks}</gpu></algo>'

    Path("plan").write_text(program(-1))
    shell("ulimit -v 200000; tutti check ./plan")
    assert "depends on one that is missing" in checked(program(7000), 1)
