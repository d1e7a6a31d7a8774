import csv
import json
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest
from conftest import shell

BENCH = "TUTTI_LOG=debug tutti bench all_reduce -b 1K -e 64K -f 64 --iters 1"


@pytest.fixture
def table():
    printed = shell('tutti tune all_reduce barrier -n 3 -b 1K -e 2K -o "it\'s.json"').stdout
    assert shell(f'{printed.splitlines()[-1]}; echo "$TUTTI_TUNING"').stdout == f"{Path.cwd()}/it's.json\n"
    return json.loads(Path("it's.json").read_text())


def save(table, choices, name="t.json"):
    entries = [{"from_bytes": start, "algorithm": algorithm} for start, algorithm in choices.items()]
    Path(name).write_text(json.dumps({**table, "choices": {"all_reduce": entries}}))


def test_a_table_steers_selection_but_never_the_bits(table):
    assert (table["version"], table["shape"]["hosts"], list(table["choices"])) == (
        1,
        "3",
        ["all_reduce", "barrier"],
    )
    save(table, {0: "star", "4K": "ring"})
    log = shell(f"TUTTI_TUNING=t.json {BENCH} -n 3").stderr
    assert "1024 bytes uses star/" in log
    assert "65536 bytes uses mesh/" in log
    assert "65536 bytes uses ring/" in shell(f"TUTTI_TUNING=t.json {BENCH} -n 3 -d int32").stderr
    assert "uses star" not in shell(f"TUTTI_TUNING=t.json TUTTI_ALGO=binomial {BENCH} -n 3").stderr
    assert (
        "the table in TUTTI_TUNING" in shell("TUTTI_TUNING=t.json tutti explain all_reduce -n 3 -s 1K").stdout
    )

    elsewhere = shell(f"TUTTI_TUNING=t.json {BENCH} -n 2").stderr
    assert "TUTTI_TUNING is not used, since the table was made with hosts 3 (here 2)" in elsewhere
    assert "uses star" not in elsewhere


def test_all_ranks_need_the_same_sound_table(table):
    save(table, {0: "star"}, "0.json")
    Path("1.json").write_text(
        json.dumps(json.loads(Path("0.json").read_text()), indent=3, sort_keys=True), "utf-16"
    )
    job = "tutti run -n 2 -- sh -c 'TUTTI_TUNING=$RANK.json tutti bench barrier'"
    shell(job)
    save(table, {0: "mesh"}, "1.json")
    assert "TUTTI_TUNING is 'a table with the checksum" in shell(job, status=1).stderr
    save(table, {0: "stra"})
    errors = shell(f"TUTTI_TUNING=t.json {BENCH}", status=2).stderr
    assert (
        "TUTTI_TUNING 't.json': $.choices.all_reduce[0].algorithm is wrong: it names the algorithm 'stra'"
        in errors
    )


def test_a_table_is_reported_in_json():
    report = json.loads(shell("tutti tune barrier --json").stdout)
    (row,) = report["results"]
    assert (row["collective"], row["ratio"]) == ("barrier", pytest.approx(row["now_us"] / row["best_us"]))
    assert "barrier" in json.loads(Path(report["table"]).read_text())["choices"]


def sweep(flags, script, status=0):
    return shell(f"tutti tune {flags} --csv runs.csv -- sh -c {shlex.quote(script)}", status)


def runs():
    with Path("runs.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_ranks_by_the_true_median_and_disqualifies():
    script = """echo "$X" >> order; turn=$(grep -cx "$X" order)
    case $X in wrong) echo sum 8;; crash) kill -SEGV $$;; stuck) sleep 60;; *) echo sum 7;; esac
    case $X in mute) ;; fast) echo "rate $((turn * turn + 30))";;
      wrong) echo rate 999;; *) echo "rate $turn";; esac"""
    flags = r"--base Y='a b' --grid X=slow,fast,wrong,crash,stuck,mute --metric 'rate (\S+)' --higher"
    lines = sweep(f"{flags} --repeats 4 --timeout 1", script).stdout.splitlines()
    assert lines[2].split() == ["1", "55", "42.5", "49.4%", "+1114.3%", "4", "X=fast"]
    assert [line.split("  (")[1].split(":")[0] for line in lines[5:9]] == [
        "changed output",
        "crash",
        "timeout",
        "no metric",
    ]
    assert "prints 'sum 8' where the baseline prints 'sum 7'" in lines[5]
    assert "is clear" in lines[-3]
    assert lines[-1] == "export X=fast Y='a b'"
    assert Path("order").read_text().split("\n")[6:10] == ["mute", "slow", "fast", ""]
    assert {run["status"]: run["metric"] for run in runs() if run["status"] != "ok"} == {
        "changed output": "999",
        "crash": "",
        "timeout": "",
        "no metric": "",
    }


def test_says_when_a_lead_is_noise_and_keeps_text_as_text():
    script = 'echo >> turns; echo "time $(($(wc -l < turns) % 4)) at $$ sum 7 $A"'
    flags = r"--metric 'time (\d)' --lower --warmup 0 --set '@SUM(1): A=$(x)\ y,z' --set 'b: B=\"'"
    assert "within the noise" in sweep(rf"{flags} --compare 'sum \d'", script).stdout
    assert {(run["setting"], run["variables"]) for run in runs()} == {
        ("baseline", ""),
        ("'@SUM(1)", "A='$(x) y,z'"),
        ("b", "B='\\\"'"),
    }
    assert "changed output" in sweep(r"--grid A=2 --compare 'r=(\d) v=(\d)'", "echo r=0 v=${A:-1}").stdout
    assert "--compare" in sweep("--grid A=1", "echo $$", status=1).stderr
    assert "Wall time" in sweep("--grid A=1 --no-compare --repeats 1", "echo $$").stdout


def test_a_sweep_is_reported_in_json():
    flags = r"--json --grid X=4,bad,$'\xff' --base X=2 --metric 'rate (\d)' --higher --repeats 3"
    report = json.loads(sweep(flags, "echo same; echo rate $X | tr -d '\\377'").stdout)
    rows = [(row["variables"]["X"], row["median"], row["to_baseline_percent"]) for row in report["results"]]
    assert rows == [("4", 4, 100), ("2", 2, 0), ("bad", None, None), ("\ufffd", None, None)]
    assert report["leads"] == [{"leader": "X=4", "over": "baseline", "verdict": "clear"}]
    assert "baseline itself fails" in json.loads(sweep("--json --grid A=1", "exit 3", 1).stdout)["error"]


def test_keeps_finished_runs_when_interrupted():
    script = (
        "echo >> turns; [ $(wc -l < turns) -lt 4 ] || { sleep 60 & echo $! > new; mv new sleeper; wait; }"
    )
    command = [
        "tutti",
        "tune",
        "--grid",
        "A=1",
        "--warmup",
        "0",
        "--csv",
        "runs.csv",
        "--",
        "sh",
        "-c",
        script,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        while not Path("sleeper").exists():
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert "Interrupted" in process.communicate()[0]
    assert (process.returncode, len(runs())) == (1, 3)
    assert not Path("/proc", Path("sleeper").read_text().strip()).exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--grid A=1", "needs a command"),
        ("-n 2 --grid A=1 -- true", "for making a table"),
        ("-- true", "nothing to try"),
        ("--grid 'A;rm=1' -- true", "write NAME=VALUE"),
        ("--grid A=1 --metric x -- true", "--higher or --lower"),
        ("--grid A=1 --metric '(' --lower -- true", "no regular expression"),
        ("--grid A=1 -- ./absent", "cannot run"),
        ("-o absent/t.json", "cannot write"),
    ],
)
def test_refuses_bad_usage(arguments, words):
    assert words in shell(f"tutti tune {arguments}", status=2).stderr
